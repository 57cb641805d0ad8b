#include "tool/subnet.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

namespace lab {
namespace {

constexpr const char* kPartitions = "partitions.conf";
constexpr const char* kQosPolicy = "qos-policy.conf";
constexpr const char* kSaDatabase = "opensm-sa.dump";
constexpr auto kPatience = 120s;

Fd open_log(const fs::path& path) {
  return Fd{check(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644), "open a log")};
}

std::string last_line(const fs::path& path) {
  const auto lines = split(read_text(path), "\n");
  return lines.empty() ? "" : printable(lines.back());
}

fs::path find_preload(const char* name) {
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {"../lib/acmlab", ACMLAB_INSTALLED_PRELOADS}) {
    if (fs::exists(bin / folder / name)) return fs::canonical(bin / folder / name);
  }
  fail("{} is missing", (bin / ACMLAB_INSTALLED_PRELOADS / name).lexically_normal().string());
}

}  // namespace

Programs Programs::find() {
  if (!fs::exists(ACMLAB_UMAD2SIM)) fail("{} is missing: install the package libumad2sim0", ACMLAB_UMAD2SIM);
  if (!fs::is_directory("/etc/rdma")) fail("/etc/rdma is missing: install the package rdma-core");
  return {find_program("ibsim", "ibsim-utils"),
          find_program("opensm", "opensm"),
          find_program("ip", "iproute2"),
          ACMLAB_UMAD2SIM,
          find_preload("tap.so"),
          find_preload("adapter.so")};
}

Subnet::Subnet(Loop& loop, const Fabric& fabric, Mads& mads, const Programs& programs, const fs::path& folder)
    : loop_{loop}, mads_{mads}, programs_{programs}, folder_{folder / "sm"} {
  fs::create_directory(folder_);
  fs::create_symlink(programs.tap, folder_ / "tap.so");  // LD_PRELOAD cannot hold every path.
  write_text(folder_ / kPartitions, "Default=0x7fff, ipoib : ALL=full;\n");
  write_text(folder_ / "topology", ibsim_file(fabric.topology));
  sm_log_ = open_log(folder_ / "opensm.log");

  // An SM on a switch lets any host be unplugged. Adapters are the last resort.
  size_t ports = 0;
  for (size_t node = 0; node < fabric.topology.size(); ++node) {
    ports += fabric.topology[node].cables.size();
    if (fabric.topology[node].is_switch) sm_nodes_.push_back(node);
  }
  const size_t switches = sm_nodes_.size();
  for (auto port = fabric.ports.rbegin(); port != fabric.ports.rend() && sm_nodes_.size() < 2; ++port) {
    if (port->number == 1 && port->cable) sm_nodes_.push_back(port->device.node);
  }
  if (sm_nodes_.empty()) fail("the topology has no switch, and no cable on any adapter's first port");

  Pipe input = make_pipe(), output = make_pipe();
  spawn({programs.ibsim, "-s", "-N", std::to_string(fabric.topology.size()), "-S",
         std::to_string(switches + 1), "-P", std::to_string(ports), "-L", "49152", folder_ / "topology"},
        {input.read.get(), output.write.get(), open_log(folder_ / "ibsim.log").get()}, [] {});
  output.write.reset();
  to_ibsim_ = std::move(input.write);
  from_ibsim_ = std::move(output.read);
  console("");
  console("#\n");  // It opens its sockets after the first prompt.
}

std::string Subnet::console(const std::string& line) {
  check(write(to_ibsim_.get(), line.data(), line.size()), "talk to ibsim");
  std::string output;
  while (!output.ends_with("sim> ")) {
    char block[4096];
    const ssize_t size = read(from_ibsim_.get(), block, sizeof block);
    if (size <= 0) fail("ibsim stopped: {}", last_line(folder_ / "ibsim.log"));
    output.append(block, static_cast<size_t>(size));
  }
  return output;
}

void Subnet::set_link(size_t node, unsigned number, bool plugged) {
  console(fmt::format("{} \"{}\"[{}]\n", plugged ? "ReLink" : "Unlink", ibsim_name(node), number));
}

void Subnet::write_options(bool reregister) {
  constexpr const char* kFixed =
      "sweep_interval 0\nsweep_on_trap FALSE\nmax_wire_smps 64\nmax_wire_smps2 64\n"
      "force_link_speed 0\nforce_link_speed_ext 0\nforce_link_width 0\nfdr10 0\n"  // Links keep their rates.
      "sa_db_dump TRUE\ndump_files_dir .\nfsync_high_avail_files FALSE\n"
      "log_file stdout\nforce_log_flush TRUE\n";
  write_text(folder_ / "opensm.conf",
             fmt::format("{}subnet_prefix {:#018x}\nlmc {}\nqos {}\nqos_policy_file {}\n"
                         "partition_config_file {}\nno_clients_rereg {}\nrouting_engine {}\n",
                         kFixed, prefix, lmc, fs::exists(folder_ / kQosPolicy) ? "TRUE" : "FALSE", kQosPolicy,
                         kPartitions, reregister ? "FALSE" : "TRUE", routing));
}

void Subnet::start_sm(Memory memory) {
  if (sm_running()) fail("the SM is running already");
  const bool restore = memory == Memory::kept && fs::exists(folder_ / kSaDatabase);
  write_options(!restore);
  std::vector<std::string> words{programs_.opensm, "-F", "opensm.conf"};
  if (restore) words.insert(words.end(), {"-S", kSaDatabase});
  int ends[2];
  check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "make a socket");
  mads_.open_sm(Fd{ends[0]}, sm_nodes_.front());
  {
    const Fd tap{ends[1]}, nothing{open("/dev/null", O_RDONLY | O_CLOEXEC)};
    Pipe log = make_pipe();
    sm_ = spawn(words, {nothing.get(), log.write.get(), log.write.get(), tap.get()}, [this] {
      if (chdir(folder_.c_str()) < 0) _exit(EXIT_FAILURE);
      setenv("LD_PRELOAD", ("./tap.so:" + programs_.umad2sim.string()).c_str(), 1);
      setenv("SIM_HOST", ibsim_name(sm_nodes_.front()).c_str(), 1);
      setenv("OSM_CACHE_DIR", ".", 1);
      setenv("OSM_TMP_DIR", ".", 1);
    });
    from_sm_ = std::move(log.read);
  }
  fcntl(from_sm_.get(), F_SETFL, O_NONBLOCK);
  loop_.watch(from_sm_.get(), [this] { read_log(); });
  await_sweep(false);
}

void Subnet::read_log() {
  char block[16384];
  const ssize_t size = read(from_sm_.get(), block, sizeof block);
  if (size == 0) {
    loop_.forget(from_sm_.get());
    from_sm_.reset();
    mads_.close_sm();
    sm_ = 0;
    console("X 0\n");  // ibsim does not notice that a client has gone.
  }
  if (size <= 0) return;
  check(write(sm_log_.get(), block, static_cast<size_t>(size)), "write OpenSM's log");
  partial_line_.append(block, static_cast<size_t>(size));
  const size_t complete = partial_line_.rfind('\n') + 1;
  for (const auto& line : split(std::string_view{partial_line_}.substr(0, complete), "\n")) {
    if (line.ends_with("SUBNET UP")) swept_ = true;
    for (const auto& [mark, file] : {std::pair{"PARSE ERROR", "partitions"}, {"ERR AC0", "QoS policy"}}) {
      const size_t at = line.find(mark);
      if (at == std::string::npos || !complaint_.empty()) continue;
      complaint_ = fmt::format("OpenSM rejects the {}: {}", file, printable(line.substr(at)));
    }
  }
  partial_line_.erase(0, complete);
}

void Subnet::await_sweep(bool signalled) {
  swept_ = false;
  complaint_.clear();
  const auto deadline = Clock::now() + kPatience;
  while (!loop_.run_until([this] { return swept_ || !sm_running(); }, 200ms)) {
    if (Clock::now() > deadline) fail("the subnet did not come up: {}", last_line(folder_ / "opensm.log"));
    // OpenSM sleeps for 10 s on a signal that comes just before it goes to sleep. This one only wakes it.
    if (signalled) kill(sm_, SIGUSR1);
  }
  if (!complaint_.empty()) fail("{}", complaint_);
  if (!sm_running()) fail("OpenSM stopped: {}", last_line(folder_ / "opensm.log"));
  loop_.step(0s);  // Its last Sets.
}

void Subnet::sweep() {
  if (!sm_running()) return;
  write_options(true);
  kill(sm_, SIGHUP);
  await_sweep(true);
}

void Subnet::stop_sm(Memory memory) {
  const auto deadline = Clock::now() + kPatience;
  while (sm_running()) {
    // It saves its state on the way out.
    kill(sm_, memory == Memory::kept && Clock::now() < deadline ? SIGTERM : SIGKILL);
    loop_.run_until([this] { return !sm_running(); }, 200ms);
  }
  if (memory == Memory::fresh) fs::remove(folder_ / kSaDatabase);
}

void Subnet::prefer_for_sm(const Port& port) {
  if (port.number != 1 || !port.cable) fail("an SM needs a cable on an adapter's first port");
  std::erase(sm_nodes_, port.device.node);
  sm_nodes_.insert(sm_nodes_.begin(), port.device.node);
}

void Subnet::move_sm() {
  if (sm_nodes_.size() < 2) fail("the topology has no other node for an SM");
  std::swap(sm_nodes_[0], sm_nodes_[1]);
}

void Subnet::replace_file(const char* name, const std::optional<std::string>& text) {
  const fs::path path = folder_ / name;
  const auto put = [&](const std::optional<std::string>& content) {
    content ? write_text(path, *content) : void(fs::remove(path));
  };
  const auto before = fs::exists(path) ? std::optional{read_text(path)} : std::nullopt;
  const bool was_running = sm_running();
  put(text);
  try {
    sweep();
  } catch (const std::runtime_error&) {
    put(before);
    if (was_running) sm_running() ? sweep() : start_sm(Memory::fresh);
    throw;
  }
}

void Subnet::set_partitions(const std::string& text) { replace_file(kPartitions, text); }
void Subnet::set_qos(const std::optional<std::string>& text) { replace_file(kQosPolicy, text); }

void Subnet::assign_lid(const Port& port, uint16_t lid) {
  const fs::path path = folder_ / "guid2lid";
  const uint64_t count = 1U << lmc;
  const auto words = split(fs::exists(path) ? read_text(path) : "", " \n");
  std::string text;
  uint64_t highest = 0;
  for (size_t i = 0; i + 2 < words.size(); i += 3) {
    const auto field = [&](size_t offset) { return parse_number(words[i + offset], "guid2lid", UINT64_MAX); };
    highest = std::max(highest, field(2));
    if (field(0) == port.info.guid) continue;
    if (lid != 0 && lid <= field(2) && lid + count > field(1)) fail("LID {} is taken", lid);
    text += fmt::format("{} {} {}\n\n", words[i], words[i + 1], words[i + 2]);
  }
  if (lid % count != 0) fail("with an LMC of {}, a LID must be a multiple of {}", lmc, count);
  const uint64_t first = lid != 0 ? lid : (highest / count + 1) * count;
  write_text(path,
             text + fmt::format("{:#018x} {:#06x} {:#06x}\n\n", port.info.guid, first, first + count - 1));
}

}  // namespace lab
