// acmlab run: the life of a lab. The hub is the first process of a PID namespace, so nothing outlives it.
// It and its parent each clean up after the other.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "tool/entry.h"
#include "tool/hub.h"

namespace lab {
namespace {

struct Plan {
  Programs programs;
  Topology topology;
  std::optional<std::string> partitions, qos, sm_host;
  unsigned lmc;
  bool with_sm;
  std::vector<std::string> program;
  fs::path folder;
  sigset_t original_mask;
};

Plan make_plan(Words& words) {
  const auto hosts = words.number("--hosts", kMaxHosts);
  const auto topology = words.option("--topology"), partitions = words.option("--partitions"),
             qos = words.option("--qos");
  Plan plan{.sm_host = words.option("--sm-host"),
            .lmc = static_cast<unsigned>(words.number("--lmc", 7).value_or(0)),
            .with_sm = !words.flag("--no-sm"),
            .program = program_or_shell(words)};
  words.finish();
  if (hosts && topology) fail("give --hosts or --topology, not both");
  if (hosts == 0U) fail("a lab needs at least one host");
  plan.topology = topology ? read_topology(*topology) : generate_topology(hosts.value_or(4));
  size_t lids = size_t{1} << plan.lmc;
  for (const Node& node : plan.topology) {
    const auto cables = std::ranges::count(node.cables, true, &std::optional<Cable>::has_value);
    lids += node.is_switch ? 1 : static_cast<size_t>(cables) << plan.lmc;
  }
  if (lids > kFirstMulticastLid) fail("that takes {} LIDs, and a subnet has {}", lids, kFirstMulticastLid);
  if (partitions) plan.partitions = read_text(*partitions);
  if (qos) plan.qos = read_text(*qos);
  plan.programs = Programs::find();
  return plan;
}

// Socket addresses are short, and hosts have their own /run and /dev, so TMPDIR will not always do.
fs::path make_folder() {
  const char* chosen = getenv("TMPDIR");
  std::string parent = chosen ? chosen : "";
  if (!parent.starts_with('/') || parent.size() > 40 || parent.starts_with("/run") ||
      parent.starts_with("/dev")) {
    parent = "/tmp";
  }
  std::string path = parent + "/acmlab-XXXXXX";
  if (!mkdtemp(path.data())) fail("cannot make a folder in {}: {}", parent, strerror(errno));
  return path;
}

void remove_folder(const fs::path& folder) {
  // A program that is being killed may yet add a file.
  std::error_code error;
  for (int tries = 0; tries < 100 && (fs::remove_all(folder, error), error); ++tries) usleep(10000);
}

void enter_namespaces() {
  if (unshare(CLONE_NEWPID) == 0) return;
  const std::string user = fmt::format("0 {} 1", geteuid()), group = fmt::format("0 {} 1", getegid());
  if (unshare(CLONE_NEWUSER | CLONE_NEWPID) < 0) {
    fail("cannot make a user namespace ({}): allow unprivileged ones, or run as root", strerror(errno));
  }
  write_text("/proc/self/setgroups", "deny");
  write_text("/proc/self/uid_map", user);
  write_text("/proc/self/gid_map", group);
}

sigset_t handled_signals() {
  sigset_t signals{};
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD, SIGPIPE}) sigaddset(&signals, signal);
  return signals;
}

// The user's command. It is forked early, to keep the caller's network, limits and process group.
class Command {
 public:
  explicit Command(const Plan& plan) {
    Pipe gate = make_pipe();
    pid_ = check(fork(), "start the command");
    if (pid_ == 0) {
      gate.write.reset();
      sigprocmask(SIG_SETMASK, &plan.original_mask, nullptr);
      setenv(kFolderVariable, plan.folder.c_str(), 1);
      if (char go; read(gate.read.get(), &go, 1) != 1) _exit(EXIT_FAILURE);
      execute(plan.program);
    }
    gate_ = std::move(gate.write);
  }

  void start() { check(write(gate_.get(), "", 1), "start the command"); }
  void signal(int number) const { kill(pid_, number); }
  // Also reaps whatever else has ended.
  void reap() {
    for (int pid, status; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == pid_) result = exit_code(status);
    }
  }

  std::optional<int> result;

 private:
  pid_t pid_;
  Fd gate_;
};

int serve(Plan plan, const Fd& parent) {
  check(unshare(CLONE_NEWNS), "make a mount namespace");
  check(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep mounts private");
  check(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "mount /proc");
  Command command{plan};
  setpgid(0, 0);  // To survive the killing of the caller's group, and clean up.
  check(unshare(CLONE_NEWNET), "make a network namespace");
  umask(022);
  for (const char* name : {"LD_PRELOAD", "IBSIM_SERVER_NAME"}) unsetenv(name);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  Loop loop;
  const sigset_t handled = handled_signals();
  const Fd signals{check(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals")};
  loop.watch(signals.get(), [&] {
    for (signalfd_siginfo info; read(signals.get(), &info, sizeof info) > 0;) {
      if (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGPIPE) continue;
      command.signal(static_cast<int>(info.ssi_signo));
      loop.after(5s, [&] { command.signal(SIGKILL); });
    }
    command.reap();
    loop.interrupted = command.result.has_value();
  });
  loop.watch(parent.get(), [&] {
    loop.forget(parent.get());
    command.signal(SIGKILL);
  });

  fs::create_symlink(plan.programs.adapter, plan.folder / "adapter.so");
  Hub hub{loop, std::move(plan.topology), plan.programs, plan.folder};
  hub.subnet.lmc = plan.lmc;
  if (plan.partitions) hub.subnet.set_partitions(*plan.partitions);
  if (plan.qos) hub.subnet.set_qos(plan.qos);
  if (plan.sm_host) hub.subnet.prefer_for_sm(hub.fabric.find_port(*plan.sm_host));
  if (plan.with_sm) hub.subnet.start_sm(Subnet::Memory::fresh);
  command.start();
  while (!command.result) {
    loop.step(1h);
    hub.run_commands();
  }
  return *command.result;
}

[[noreturn]] void be_the_hub(Plan plan, const Fd& parent) {
  const fs::path folder = plan.folder;
  int result = EXIT_FAILURE;
  try {
    result = serve(std::move(plan), parent);
  } catch (const std::exception& error) {
    signal(SIGTTOU, SIG_IGN);
    dprintf(STDERR_FILENO, "acmlab: %s\n", error.what());
  }
  kill(-1, SIGKILL);  // Reaches only this PID namespace.
  while (wait(nullptr) > 0) continue;
  closefrom(3);
  remove_folder(folder);
  _exit(result);
}

}  // namespace

int run_lab(Words words) {
  Plan plan = make_plan(words);
  enter_namespaces();
  const sigset_t handled = handled_signals();
  sigprocmask(SIG_BLOCK, &handled, &plan.original_mask);
  signal(SIGCHLD, SIG_DFL);
  Pipe lifeline = make_pipe();
  plan.folder = make_folder();
  const pid_t hub = fork();
  if (hub == 0) {
    lifeline.write.reset();
    be_the_hub(std::move(plan), lifeline.read);
  }
  int status = 0;
  while (hub > 0 && waitpid(hub, &status, WNOHANG) == 0) {
    siginfo_t info;
    const int number = sigwaitinfo(&handled, &info);
    // The terminal's signals reach the command by themselves.
    if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || number == SIGHUP)) kill(hub, number);
  }
  remove_folder(plan.folder);
  if (hub < 0) fail("cannot start the lab's process");
  return exit_code(status);
}

}  // namespace lab
