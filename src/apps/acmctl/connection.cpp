#include "apps/acmctl/connection.h"

#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "base/connect.h"

namespace acmd {
namespace {

Stop stop_of(const Json& error) {
  const std::string code = error.at("code");
  Exit exit = Exit::failed;
  if (code == name_of(ControlError::bad_request)) exit = Exit::usage;
  if (code == name_of(ControlError::denied)) exit = Exit::denied;
  return {exit, error.at("message")};
}

}  // namespace

OrStop<ControlClient> ControlClient::connect(const Globals& globals, std::chrono::seconds timeout) {
  const std::string path = fmt::format("{}/{}", globals.run_dir, kControlSocket);
  auto socket = connect_unix(path, SOCK_STREAM, timeout);
  if (socket) return ControlClient{std::move(*socket), timeout};
  const int cause = socket.error();
  const std::string detail = fmt::format("{}: {}", printable(path), std::strerror(cause));
  if (cause == ENOENT || cause == ECONNREFUSED) {
    return stop(Exit::no_daemon, "acmd is not running ({})", detail);
  }
  return stop(cause == EACCES ? Exit::denied : Exit::no_daemon, "cannot reach acmd ({})", detail);
}

void ControlClient::set_timeout(std::chrono::seconds timeout) {
  timeout_ = timeout;
  set_socket_timeout(socket_.get(), timeout);
}

OrStop<Json> ControlClient::ask(Json request, const ItemHandler& on_item) {
  request["version"] = kControlVersion;
  const std::string line = to_line(request);
  // Where sending fails, reading tells why: the daemon may have given its reason before it closed.
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) break;
    if (sent > 0) rest.remove_prefix(static_cast<size_t>(sent));
  }
  for (;;) {
    const OrStop<std::string> text = read_line();
    if (!text) return tl::unexpected(text.error());
    Json reply = Json::parse(*text, nullptr, /*allow_exceptions=*/false);
    if (!reply.is_object())
      return stop(Exit::failed, "the daemon's answer makes no sense: {}", excerpt(*text));
    if (reply.contains("error")) return tl::unexpected(stop_of(reply["error"]));
    if (reply.contains("result")) return OrStop<Json>(tl::in_place, std::move(reply["result"]));
    if (reply.contains("item") && on_item) on_item(reply["item"]);
  }
}

OrStop<void> ControlClient::ask_in_batches(const Json& request, const std::vector<Address>& destinations,
                                           const ItemHandler& on_item, const ItemHandler& on_result) {
  for (auto next = destinations.begin(); next != destinations.end();) {
    Json batch = request;
    Json& list = batch["destinations"];
    for (size_t bytes = 0;
         next != destinations.end() && list.size() < kMaxControlList && bytes < kMaxControlRequest * 3 / 4;) {
      list.push_back(spell(*next++));
      bytes += to_line(list.back()).size();
    }
    OrStop<Json> result = ask(std::move(batch), on_item);
    if (!result) return tl::unexpected(result.error());
    on_result(*result);
  }
  return {};
}

OrStop<std::string> ControlClient::read_line() {
  for (;;) {
    if (const size_t end = buffer_.find('\n', consumed_); end != std::string::npos) {
      const size_t start = std::exchange(consumed_, end + 1);
      return buffer_.substr(start, end - start);
    }
    buffer_.erase(0, std::exchange(consumed_, 0));
    std::array<char, 65536> chunk;
    const ssize_t size = ::recv(socket_.get(), chunk.data(), chunk.size(), 0);
    if (size > 0) {
      buffer_.append(chunk.data(), static_cast<size_t>(size));
    } else if (size < 0 && errno == EAGAIN) {
      return stop(Exit::no_daemon, "acmd has not answered for {}", human(timeout_));
    } else if (size == 0 || errno != EINTR) {
      return stop(Exit::no_daemon, "acmd has closed the connection");
    }
  }
}

OrStop<Json> ask_daemon(const Globals& globals, Json request, const ControlClient::ItemHandler& on_item) {
  OrStop<ControlClient> client = ControlClient::connect(globals);
  if (!client) return tl::unexpected(client.error());
  return client->ask(std::move(request), on_item);
}

}  // namespace acmd
