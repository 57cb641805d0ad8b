#include "server/daemon/daemon.h"

#include <sys/utsname.h>

#include <csignal>
#include <cstdio>

#include "io/run_dir.h"
#include "server/kernel/kernel_socket.h"

namespace acmd {
namespace {

void mask_signals(int how, std::initializer_list<int> signals) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) ::sigaddset(&set, signal);
  ::pthread_sigmask(how, &set, nullptr);
}

}  // namespace

Result<std::unique_ptr<Daemon>> Daemon::start(Invocation invocation) {
  // Large files take a while to read, and a SIGHUP with no handler would end the process.
  mask_signals(SIG_BLOCK, {SIGHUP});
  // Before the keeper starts, which gets a copy of this limit.
  raise_descriptor_limit();
  auto keeper = invocation.keeper ? Keeper::start(socket_folder(invocation.run_dir)) : Keeper{};
  if (!keeper) return tl::unexpected(keeper.error());
  auto inheritance = invocation.systemd ? systemd::inherit() : systemd::Inheritance{};
  if (!inheritance) return tl::unexpected(inheritance.error());
  DaemonFiles files = DaemonFiles::read(invocation.paths);
  if (!files.errors.empty()) return tl::unexpected(files.errors);

  // Before the lock is asked for, which a crashed daemon's keeper may not have released yet.
  std::vector<int> connections = keeper->take_over(socket_folder(invocation.run_dir));
  std::unique_ptr<Daemon> daemon{new Daemon{std::move(invocation), files.configuration, std::move(*keeper)}};
  if (auto opened = daemon->open(std::move(files), std::move(*inheritance), std::move(connections));
      !opened) {
    LogFile& log = daemon->log_file_;
    log.stop_echoing();
    if (log.flush() && log.is_file()) log.write(Severity::error, opened.error());
    return tl::unexpected(opened.error());
  }
  daemon->end_start_of_log();
  return daemon;
}

Daemon::Daemon(Invocation invocation, Configuration configuration, Keeper keeper)
    : invocation_(std::move(invocation)),
      configuration_(std::move(configuration)),
      started_(loop_.scheduler().now()),
      keeper_(std::move(keeper)),
      log_(loop_.scheduler(),
           [this](Severity severity, std::string_view line) { log_file_.write(severity, line); }),
      quota_(raise_descriptor_limit()),
      adapters_(loop_, log_),
      ip_stack_(loop_, log_),
      resolver_(loop_.scheduler(), log_, adapters_, ip_stack_, resolver_config()),
      routes_(loop_, log_, resolver_),
      clients_(loop_, log_, quota_, resolver_),
      grace_(loop_.scheduler(), [this] { leave_fabric(); }) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  signals_.push_back(loop_.on_signal(SIGTERM, [this] { stop(); }));
  signals_.push_back(loop_.on_signal(SIGINT, [this] { stop(); }));
  signals_.push_back(loop_.on_signal(SIGHUP, [this] { start_reload(); }));
  mask_signals(SIG_UNBLOCK, {SIGHUP, SIGTERM, SIGINT});
}

Result<> Daemon::open(DaemonFiles files, systemd::Inheritance inheritance, std::vector<int> connections) {
  const Options& options = configuration_.options;
  auto lock = LockFile::acquire(options.lock_file.value_or(invocation_.run_dir + kLockFile));
  if (!lock) return tl::unexpected(lock.error());
  lock_ = std::move(*lock);

  log_.set_level(static_cast<int>(options.log_level));
  open_log();
  log_.info(Topic::daemon, "acmd {} is starting as process {}", invocation_.version, ::getpid());
  diagnostics_ = files.diagnostics;
  log_diagnostics(log_, diagnostics_);
  take_hosts(files);

  if (const auto listening = keeper_.listen(loop_, socket_folder(invocation_.run_dir)); !listening) {
    log_.warning(Topic::daemon, "the next daemon cannot take over the clients: {}", listening.error());
  }
  follow_interfaces();
  if (auto opened = open_services(inheritance); !opened) return opened;
  keeper_.begin_serving();
  mcast_.take_over(connections);
  follow_fabric();

  if (!connections.empty()) {
    log_.info(Topic::daemon, "took over {} client connections", connections.size());
  }
  for (const int connection : connections) clients_.adopt(Fd{connection});
  return {};
}

Result<> Daemon::open_services(systemd::Inheritance& inheritance) {
  const std::string& run_dir = invocation_.run_dir;
  const Options& options = configuration_.options;
  kernel_.emplace(loop_, log_, resolver_, adapters_, keeper_.guard(), std::move(inheritance.netlink));
  if (auto opened = client_sockets_.open(std::move(inheritance.listeners), kernel_->why_idle()); !opened) {
    return opened;
  }
  mcast_.configure(options);
  if (auto opened = mcast_.open(run_dir); !opened) return opened;
  return open_control();
}

void Daemon::follow_interfaces() {
  ip_stack_.follow_links(std::bind_front(&ArpService::set_interfaces, &arp_));
  const auto following = ip_stack_.start([this](std::vector<InterfaceAddress> addresses) {
    client_sockets_.set_interfaces(addresses);
    mcast_.set_interface_addresses(addresses);
    resolver_.set_interface_addresses(std::move(addresses));
  });
  if (!following) log_.warning(Topic::daemon, "IPoIB addresses are not served: {}", following.error());
}

void Daemon::follow_fabric() {
  const auto naming = host_name_.start(loop_, [this] { resolver_.configure(resolver_config()); });
  if (!naming) log_.warning(Topic::daemon, "a new host name counts only after a reload: {}", naming.error());
  resolver_.configure(resolver_config());  // The name may have changed before it was watched.

  routes_.configure(configuration_.options, [] {});
  Adapters::set_umad_debug_level(static_cast<int>(configuration_.options.umad_debug_level));
  adapters_.start({.update_port =
                       [this](const PortInfo& port, PortEvent event) {
                         resolver_.update_port(port, event);
                         retry_kernel();
                         routes_.update_port(port);
                         mcast_.follow_ports();
                       },
                   .remove_device =
                       [this](std::string_view device) {
                         resolver_.remove_device(device);
                         routes_.remove_device(device);
                       }});
}

// The RDMA modules can be loaded after the start. The kernel has nothing to ask before there is a port.
void Daemon::retry_kernel() {
  if (!kernel_ || kernel_->listening() || !KernelSocket::would_be_heard()) return;
  if (kernel_.emplace(loop_, log_, resolver_, adapters_, keeper_.guard()).listening()) {
    log_.info(Topic::daemon, "serving the kernel from now on");
  }
  client_sockets_.set_kernel_error(kernel_->why_idle());
}

void Daemon::run() {
  phase_ = Phase::running;
  log_.info(Topic::daemon, "ready for clients");
  if (invocation_.systemd) {
    systemd::notify_ready();
    heartbeat_.start();
  }
  loop_.run();
  hand_over();
  log_.info(Topic::daemon, "stopped");
}

ResolverConfig Daemon::resolver_config() const {
  utsname system{};
  ::uname(&system);
  return {configuration_.options.resolve, configuration_.addresses, system.nodename};
}

void Daemon::open_log() {
  const char* const fallback = invocation_.systemd ? "stderr" : Options::kDefaultLogFile;
  log_file_.open(configuration_.options.log_file.value_or(fallback));
}

// A daemon that detaches is about to lose its standard streams.
void Daemon::end_start_of_log() {
  log_file_.stop_echoing();
  if (!invocation_.detached || !log_file_.flush() || log_file_.is_file()) return;
  log_.warning(Topic::daemon, "from here on the log is lost: set log_file to a file, or start acmd with -P");
  log_file_.flush();
}

void Daemon::take_hosts(DaemonFiles& files) {
  client_sockets_.configure(configuration_,
                            files.hosts ? std::optional{std::move(files.host_ips)} : std::nullopt);
  if (!files.hosts) {
    return log_.warning(Topic::daemon, "the hosts file is not used{}",
                        resolver_.preloaded_hosts() == 0 ? "" : ", and what it held before stays in force");
  }
  if (!files.hosts->empty()) log_.info(Topic::daemon, "preloading {} addresses", files.hosts->size());
  resolver_.preload_hosts(std::move(*files.hosts), files.hosts_written);
}

Diagnostics Daemon::diagnostics() const {
  Diagnostics all = diagnostics_;
  for (Diagnostic& each : routes_.diagnostics()) all.push_back(std::move(each));
  return all;
}

void Daemon::stop() {
  if (phase_ != Phase::running) return;
  phase_ = Phase::winding_down;
  log_.info(Topic::daemon, "stopping");
  if (invocation_.systemd) systemd::notify_stopping();
  stop_began_ = loop_.scheduler().now();
  client_sockets_.close();
  arp_.stop();
  grace_.start(kStopGrace);
  // By way of the timer, since the resolver must not be shut down from one of its own callbacks.
  clients_.wind_down([this] {
    if (phase_ == Phase::winding_down) grace_.start({});
  });
}

void Daemon::leave_fabric() {
  phase_ = Phase::leaving;
  resolver_.shut_down([this] { loop_.stop(); });
}

// The daemon cannot tell a stop from a restart. Tools connect again by themselves, and are best told at once,
// unless systemd keeps their socket open too.
void Daemon::hand_over() {
  const size_t left = clients_.leave_open(invocation_.systemd) + mcast_.connections();
  if (left == 0 || !invocation_.keeper) return;
  keeper_.leave_for_successor(stop_began_);
  log_.info(Topic::daemon, "left {} client connections with the keeper", left);
}

}  // namespace acmd
