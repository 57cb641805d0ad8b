#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "apps/acmctl/checkup.h"
#include "apps/acmctl/connection.h"
#include "base/connect.h"
#include "base/number.h"
#include "config/words.h"

namespace acmd {
namespace {

enum class SocketState : uint8_t { absent, dead, live };

// A link into the daemon's own folder leads nowhere while it does not offer that file: see io/run_dir.h.
bool has_entry(const std::string& path) {
  std::error_code ignored;
  const bool ours = std::filesystem::read_symlink(path, ignored).parent_path() == "acmd";
  struct stat status {};
  return (ours ? ::stat : ::lstat)(path.c_str(), &status) == 0;
}

SocketState unix_socket_state(const std::string& path, int type) {
  if (!has_entry(path)) return SocketState::absent;
  const auto socket = connect_unix(path, type);
  const bool dead = !socket && (socket.error() == ECONNREFUSED || socket.error() == ENOENT);
  return dead ? SocketState::dead : SocketState::live;
}

// As a client uses it: the file holds a TCP port on loopback.
SocketState port_file_state(const std::string& path) {
  if (!has_entry(path)) return SocketState::absent;
  TextFile file{TextSource::file(path), 4096};
  const auto port = parse_number<uint16_t>(trimmed(file.next_line().value_or("")));
  if (!port) return SocketState::dead;
  const sockaddr_in address{AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}};
  const Fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const timeval limit{1, 0};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  const int result = ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  return result != 0 && errno == ECONNREFUSED ? SocketState::dead : SocketState::live;
}

// Where the packages have made ibacm's units other names for acmd's, a file in /etc takes the name back.
void check_site_units(Checkup& checkup) {
  namespace fs = std::filesystem;
  for (const std::string kind : {".service", ".socket"}) {
    std::error_code absent;
    const fs::path own = "/etc/systemd/system/ibacm" + kind;
    const fs::path packaged = fs::canonical("/lib/systemd/system/ibacm" + kind, absent);
    const fs::path in_force = fs::canonical(own, absent);
    if (packaged.stem() != "acmd" || in_force.empty() || in_force.stem() == "acmd") continue;
    const bool masked = in_force == "/dev/null";
    checkup.findings.push_back(
        {FindingSeverity::warning, Check::sockets,
         masked ? fmt::format("ibacm{} is masked, which has no effect on acmd", kind)
                : fmt::format("{} is a unit of its own, and starting it stops acmd{}", own.native(), kind),
         masked ? fmt::format("Unmask it. To keep acmd from running, mask acmd{}.", kind)
                : fmt::format("Remove it. Make its changes with 'systemctl edit acmd{}'.", kind)});
  }
}

bool systemd_holds_sockets() {
  // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): the command is constant.
  return std::system("systemctl --quiet is-active acmd.socket >/dev/null 2>&1") == 0;
}

}  // namespace

void check_sockets(Checkup& checkup, const std::string& run_dir, bool acmd_answers) {
  const auto shown = [&](std::string_view name) { return printable(fmt::format("{}/{}", run_dir, name)); };
  const auto look_at_socket = [&](std::string_view name, int type) {
    const SocketState state = unix_socket_state(fmt::format("{}/{}", run_dir, name), type);
    if (state == SocketState::dead) {
      checkup.findings.push_back({FindingSeverity::warning, Check::sockets,
                                  fmt::format("{} is left over: nothing listens on it", shown(name)),
                                  "Remove it, or start acmd anew, which does that."});
    }
    return state;
  };
  const auto look_at_port_file = [&](std::string_view name) {
    const SocketState state = port_file_state(fmt::format("{}/{}", run_dir, name));
    if (state == SocketState::dead) {
      checkup.findings.push_back(
          {FindingSeverity::error, Check::sockets,
           fmt::format("{} is left over: it sends clients to a TCP port where nothing listens", shown(name)),
           "Remove it, or start acmd anew, which does that."});
    }
    return state;
  };

  checkup.seen[Check::sockets] = fmt::format("nothing is left over in {}", printable(run_dir));
  check_site_units(checkup);
  // To connect would start the service.
  if (!acmd_answers && run_dir == "/run" && systemd_holds_sockets()) {
    checkup.seen[Check::sockets] = "systemd holds them, and starts acmd at the next request";
    return;
  }
  const SocketState for_tools = look_at_socket("ibacm-unix.sock", SOCK_STREAM);
  look_at_socket("ibacm.sock", SOCK_STREAM);
  const SocketState control = look_at_socket(kControlSocket, SOCK_STREAM);
  look_at_socket("acmd/mcast.sock", SOCK_SEQPACKET);
  const SocketState tcp = look_at_port_file("ibacm-tcp.port");
  look_at_port_file("ibacm.port");

  if (!acmd_answers && control != SocketState::live &&
      (for_tools == SocketState::live || tcp == SocketState::live)) {
    checkup.findings.push_back({FindingSeverity::warning, Check::sockets,
                                "another daemon, probably ibacm, answers on the sockets that acmd needs",
                                "Stop it first: systemctl disable --now ibacm.socket ibacm.service"});
  }
}

}  // namespace acmd
