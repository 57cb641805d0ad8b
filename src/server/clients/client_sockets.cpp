#include "server/clients/client_sockets.h"

#include <sys/stat.h>

#include <algorithm>

#include "server/librdmacm/connections.h"
#include "server/librdmacm/ipoib_resolves.h"

namespace acmd {
namespace {

ino_t inode_at(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

void ClientSockets::configure(const Configuration& configuration, std::optional<HostIps> host_ips) {
  facts_.configure(configuration);
  if (host_ips) facts_.host_ips = std::move(*host_ips);
  choose_way();
}

void ClientSockets::set_interfaces(std::vector<InterfaceAddress> interfaces) {
  facts_.interfaces = std::move(interfaces);
  choose_way();
}

void ClientSockets::set_kernel_error(std::string error) {
  facts_.kernel_error = std::move(error);
  choose_way();
}

Result<> ClientSockets::open(std::vector<Fd> inherited, std::string kernel_error) {
  facts_.kernel_error = std::move(kernel_error);
  if (auto opened = open_for_tools(std::move(inherited)); !opened) return opened;
  open_ = true;
  choose_way();
  if (!error_.empty()) return tl::unexpected(error_);
  return {};
}

void ClientSockets::close() {
  open_ = false;
  librdmacm_files_.clear();
  socket_files_.clear();
}

Result<> ClientSockets::open_for_tools(std::vector<Fd> inherited) {
  const auto inherits = [&](auto&& test) { return std::ranges::any_of(inherited, test, &Fd::get); };
  const std::optional<TcpService>& tcp = facts_.tcp;
  const bool inherits_unix = inherits([](int socket) { return !local_path(socket).empty(); });
  const bool inherits_tcp = tcp && inherits([&](int socket) { return local_port(socket) == tcp->port; });
  const auto serve = [&](ListeningSocket socket) { listen(std::move(socket), Audience::tools); };

  // First, since stock leaves a link there, which would lead librdmacm to the tools' socket. A socket unit
  // may have made that link or a socket there too, whichever way librdmacm is to go.
  const std::string librdmacms = folder_ + kLibrdmacmSocket;
  if (inherits_unix) ::unlink(librdmacms.c_str());
  Result<> opened = remove_stale_socket(librdmacms);
  for (Fd& fd : inherited) {
    const bool of_librdmacm = local_path(fd.get()).ends_with(kLibrdmacmSocket);
    listen({std::move(fd)}, of_librdmacm ? Audience::librdmacm : Audience::tools);
  }
  if (opened && !inherits_unix) {
    opened = listen_unix(folder_ + kToolSocket, SocketType::stream, kAnyoneMayConnect).map(serve);
  }
  // A container mounts this folder alone, so it outlasts the daemon, and has a socket for libacmd too.
  if (opened) opened = make_directory(run_dir_ + kOwnFolder).map([](OwnedPath folder) { folder.release(); });
  if (opened) {
    opened = listen_unix(run_dir_ + "/acmd/client.sock", SocketType::stream, kAnyoneMayConnect).map(serve);
  }
  if (opened && tcp && !inherits_tcp) {
    opened = listen_tcp(tcp->all_addresses ? "0.0.0.0" : "127.0.0.1", tcp->port).map(serve);
  }
  if (!opened) return opened;

  // Clients prefer TCP wherever they find a port file, so one that is left over would cut them off.
  for (const char* name : {kLibrdmacmPortFile, kToolPortFile}) ::unlink((folder_ + name).c_str());
  return tcp && tcp->published ? publish_port(kToolPortFile, tcp->port, tool_files_) : opened;
}

Result<> ClientSockets::open_for_librdmacm() {
  auto local = listen_unix(folder_ + kLibrdmacmSocket, SocketType::stream, kAnyoneMayConnect);
  if (!local) return tl::unexpected(local.error());
  librdmacm_files_.push_back(std::move(local->path));
  listen(std::move(*local), Audience::librdmacm);
  if (!facts_.tcp || !facts_.tcp->published) return {};

  // Not the tools' port, or the two could not be told apart.
  auto tcp = listen_tcp(kLibrdmacmHost, 0);
  if (!tcp) return tl::unexpected(tcp.error());
  const uint16_t port = local_port(tcp->fd.get());
  listen(std::move(*tcp), Audience::librdmacm);
  return publish_port(kLibrdmacmPortFile, port, librdmacm_files_);
}

Result<> ClientSockets::publish_port(const char* name, uint16_t port, std::vector<OwnedPath>& files) const {
  return publish_file(folder_ + name, fmt::format("{}\n", port)).map([&](OwnedPath path) {
    files.push_back(std::move(path));
  });
}

void ClientSockets::listen(ListeningSocket socket, Audience audience) {
  const std::string path = local_path(socket.fd.get());
  std::string looked_for = path;
  for (const char* name : {kToolSocket, kLibrdmacmSocket}) {
    if (path == folder_ + name) looked_for = run_dir_ + name;
  }
  if (const ino_t inode = inode_at(path); inode != 0) socket_files_[looked_for] = inode;
  service_.listen(std::move(socket), audience);
}

std::vector<Finding> ClientSockets::findings() const {
  std::vector<Finding> findings;
  if (!error_.empty()) {
    findings.push_back({FindingSeverity::error, Check::sockets, "librdmacm does not find acmd: " + error_,
                        "Mend that, and run 'acmctl reload'."});
  }
  if (const std::string path = run_dir_ + kLibrdmacmSocket;
      open_ && choice_.way == LibrdmacmWay::kernel && inode_at(path) != 0) {
    findings.push_back(
        {FindingSeverity::warning, Check::sockets,
         fmt::format("{} is not acmd's, and keeps librdmacm from going through the kernel", printable(path)),
         "Remove it, and take it out of the socket unit that makes it."});
  }
  for (const auto& [path, inode] : socket_files_) {
    const ino_t now = inode_at(path);
    if (now == inode) continue;
    findings.push_back(
        {FindingSeverity::error, Check::sockets,
         fmt::format("{} is {}, so its clients do not find acmd", printable(path),
                     now == 0 ? "missing" : "another program's"),
         "Restart acmd. Under systemd, stop any ibacm.socket of your own, and restart acmd.socket too."});
  }
  return findings;
}

void ClientSockets::choose_way() {
  if (!open_) return;
  const WayChoice before = std::exchange(choice_, facts_.choose());
  if (choice_ != before) {
    log_.info(Topic::daemon, "librdmacm goes through the {}, since {}", name_of(choice_.way), choice_.reason);
  }
  const bool offered = choice_.way == LibrdmacmWay::socket;
  if (!offered) {
    librdmacm_files_.clear();
    socket_files_.erase(run_dir_ + kLibrdmacmSocket);
    error_.clear();
  }
  const auto declines = [this](const Question& question) {
    return facts_.option == LibrdmacmWay::automatic &&
           ipoib_resolves(ip_stack_, facts_.interfaces, question.destination, question.source);
  };
  service_.serve_librdmacm(offered ? ClientContext::Filter{declines} : nullptr);
  if (!offered || !librdmacm_files_.empty()) return;

  const Result<> opened = open_for_librdmacm();
  error_ = opened ? "" : opened.error();
  if (!opened) log_.error(Topic::daemon, "librdmacm does not find acmd: {}", error_);
}

}  // namespace acmd
