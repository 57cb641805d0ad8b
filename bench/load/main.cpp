// A load generator for the client protocol. It has one request open on each connection, as librdmacm does,
// so it works against stock ibacm too.
#include <getopt.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>

#include "base/connect.h"
#include "base/number.h"
#include "client/acmd.h"
#include "io/quota.h"
#include "protocol/client.h"

namespace acmd {
namespace {

constexpr const char* kUsage = R"(Usage: bench_load [OPTION]... [DESTINATION]...
Resolves the destinations, and prints the time, the rate and the failures as JSON.

  --socket PATH     (default: /run/ibacm-unix.sock)
  --also PATH       another daemon, which gets all the same requests at the same time; may be repeated
  --connections N   (default: 1)
  --by name|gid|lid what the destinations are; IP addresses count as names (default: name)
  --source ADDRESS  a name or IP address of this host, which ibacm needs to resolve a name
  --selector        ask for a rate of more than 2.5 Gb/s
  --library         ask through libacmd, on one connection, which needs --milliseconds
  --file FILE       more destinations, with blanks or line ends between them
  --requests N      go round the destinations until N are answered (default: each once)
  --milliseconds N  go round the destinations for this long
  --hold            afterwards, keep the connections until standard input ends

The time leaves out connecting. The exit status is 1 where a request failed.
)";

constexpr int kTimeoutSeconds = 120;

struct Settings {
  std::vector<std::string> sockets{"/run/ibacm-unix.sock"};
  uint64_t connections = 1;
  std::string by = "name";
  Address source;
  std::vector<std::string> destinations;
  std::optional<uint64_t> requests;
  std::optional<Duration> duration;
  bool selector = false;
  bool library = false;
  bool hold = false;
};

template <class T>
T require(std::optional<T> value, std::string_view what, std::string_view text) {
  if (!value) throw std::runtime_error(fmt::format("'{}' is not {}", printable(text), what));
  return *value;
}

uint64_t positive(const char* text) {
  const auto number = parse_number<uint32_t>(text);
  return require(number == 0U ? std::nullopt : number, "a positive number", text);
}

void check(bool ok, std::string_view what) {
  if (!ok) throw std::runtime_error(fmt::format("{}: {}", what, std::strerror(errno)));
}

// Empty where the usage is to be shown.
std::optional<Settings> parse_settings(int argc, char** argv) {
  static constexpr option kOptions[] = {{"socket", required_argument, nullptr, 'S'},
                                        {"also", required_argument, nullptr, 'A'},
                                        {"connections", required_argument, nullptr, 'c'},
                                        {"by", required_argument, nullptr, 'b'},
                                        {"source", required_argument, nullptr, 's'},
                                        {"file", required_argument, nullptr, 'f'},
                                        {"requests", required_argument, nullptr, 'r'},
                                        {"milliseconds", required_argument, nullptr, 'm'},
                                        {"selector", no_argument, nullptr, 'R'},
                                        {"library", no_argument, nullptr, 'L'},
                                        {"hold", no_argument, nullptr, 'H'},
                                        {"help", no_argument, nullptr, 'h'},
                                        {}};
  Settings settings;
  for (int flag = 0; (flag = ::getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    switch (flag) {
      case 'S': settings.sockets.front() = optarg; break;
      case 'A': settings.sockets.emplace_back(optarg); break;
      case 'c': settings.connections = positive(optarg); break;
      case 'b': settings.by = optarg; break;
      case 's': settings.source = require(Address::parse(optarg), "an address", optarg); break;
      case 'r': settings.requests = positive(optarg); break;
      case 'm': settings.duration = std::chrono::milliseconds{positive(optarg)}; break;
      case 'R': settings.selector = true; break;
      case 'L': settings.library = true; break;
      case 'H': settings.hold = true; break;
      case 'f': {
        std::ifstream file{optarg};
        check(file.is_open(), optarg);
        for (std::string word; file >> word;) settings.destinations.push_back(word);
        break;
      }
      default: return std::nullopt;
    }
  }
  settings.destinations.insert(settings.destinations.end(), argv + optind, argv + argc);
  if (settings.destinations.empty() || (settings.library && !settings.duration)) return std::nullopt;
  return settings;
}

acm::ResolveRequest request_for(const Settings& settings, const std::string& text) {
  if (settings.by == "name") return {require(Address::parse(text), "an address", text), settings.source};
  if (settings.by == "gid")
    return {.destination = Address{require(Gid::parse(text), "a GID", text)}, .by_path = true};
  if (settings.by == "lid")
    return {.destination = Address{require(Lid::parse(text), "a LID", text)}, .by_path = true};
  throw std::runtime_error("--by takes name, gid or lid");
}

Fd connect_to(const std::string& path) {
  auto fd = connect_unix(path, SOCK_STREAM, std::chrono::seconds{kTimeoutSeconds});
  if (!fd) throw std::runtime_error(fmt::format("{}: {}", path, std::strerror(fd.error())));
  return std::move(*fd);
}

class Load {
 public:
  explicit Load(const Settings& settings) : duration_(settings.duration) {
    for (const std::string& each : settings.destinations) {
      acm::ResolveRequest request = request_for(settings, each);
      if (settings.selector) {
        request.hinted = true;
        request.constraints.rate = Selected<Rate>{Selector::greater_than, Rate{2}};
      }
      messages_.push_back(acm::encode_request(0, request));
    }
    quota_ = settings.requests.value_or(duration_ ? UINT64_MAX : messages_.size());
    asked_of_.resize(settings.sockets.size());
    for (uint64_t i = 0; i < settings.connections * asked_of_.size(); ++i) {
      const int fd = connections_.emplace_back(connect_to(settings.sockets[i % asked_of_.size()])).get();
      epoll_event event{EPOLLIN, {.u64 = i}};
      check(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
    }
  }

  void run() {
    const TimePoint start = Clock::now();
    for (size_t i = 0; i < connections_.size(); ++i) ask(i);
    std::vector<epoll_event> events(connections_.size());
    while (answered_ < asked_) {
      const int count =
          ::epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), kTimeoutSeconds * 1000);
      if (count == 0) throw std::runtime_error(fmt::format("{} requests got no answer", asked_ - answered_));
      if (duration_ && Clock::now() - start >= *duration_) quota_ = 0;
      for (int i = 0; i < count; ++i) {
        const size_t connection = events[static_cast<size_t>(i)].data.u64;
        take_reply(connections_[connection].get());
        ask(connection);
      }
    }
    seconds_ = to_seconds(Clock::now() - start);
  }

  // Returns whether all requests succeeded.
  bool report() const {
    uint64_t failures = 0;
    std::string statuses;
    for (const auto& [status, count] : failures_) {
      failures += count;
      statuses += fmt::format(R"({}"{}": {})", statuses.empty() ? "" : ", ", status, count);
    }
    fmt::print(R"({{"requests": {}, "seconds": {:.6f}, "rate": {:.0f}, "failures": {}, "statuses": {{{}}}}})"
               "\n",
               answered_, seconds_, static_cast<double>(answered_) / seconds_, failures, statuses);
    std::fflush(stdout);
    return failures == 0;
  }

 private:
  void ask(size_t connection) {
    uint64_t& asked = asked_of_[connection % asked_of_.size()];
    if (asked >= quota_) return;
    ++asked_;
    const int fd = connections_[connection].get();
    const auto& message = messages_[asked++ % messages_.size()];
    check(::send(fd, message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message), "send");
  }

  void take_reply(int fd) {
    constexpr size_t kStatusAt = 2;
    std::array<uint8_t, 1024> buffer;
    const ssize_t size = ::recv(fd, buffer.data(), buffer.size(), 0);
    if (size <= 0) throw std::runtime_error("the server closed a connection");
    const Bytes reply{buffer.data(), static_cast<size_t>(size)};
    if (acm::frame_reply(reply).size != reply.size()) throw std::runtime_error("a read held no whole reply");
    ++answered_;
    if (reply[kStatusAt] != 0) ++failures_[reply[kStatusAt]];
  }

  std::optional<Duration> duration_;
  std::vector<std::vector<uint8_t>> messages_;
  Fd epoll_{::epoll_create1(0)};
  std::vector<Fd> connections_;
  uint64_t quota_ = 0;  // For each daemon.
  std::vector<uint64_t> asked_of_;
  uint64_t asked_ = 0;
  uint64_t answered_ = 0;
  std::map<unsigned, uint64_t> failures_;
  double seconds_ = 0;
};

// One call after another, each of which waits. Stops at the first failure.
void load_through_library(const Settings& settings, Duration duration) {
  const auto require_ok = [](int status) {
    if (status != ACMD_OK) throw std::runtime_error(acmd_strerror(status));
  };
  std::vector<std::string> destinations;
  destinations.reserve(settings.destinations.size());
  for (const std::string& each : settings.destinations) {
    destinations.push_back(settings.by == "name" ? each : fmt::format("{}:{}", settings.by, each));
  }
  const std::string source = settings.source.to_string();
  const acmd_path_query query{.size = sizeof query, .rate = settings.selector ? ">2.5" : nullptr};
  acmd_client* client = nullptr;
  require_ok(acmd_open(std::filesystem::path{settings.sockets.front()}.parent_path().c_str(), &client));
  const TimePoint start = Clock::now();
  size_t answered = 0;
  for (; Clock::now() - start < duration; ++answered) {
    acmd_result* result = nullptr;
    require_ok(acmd_resolve(client, settings.source ? source.c_str() : nullptr,
                            destinations[answered % destinations.size()].c_str(), &query,
                            kTimeoutSeconds * 1000, &result));
    acmd_result_free(result);
  }
  fmt::print("{{\"requests\": {}, \"rate\": {:.0f}}}\n", answered,
             static_cast<double>(answered) / to_seconds(Clock::now() - start));
  acmd_close(client);
}

}  // namespace
}  // namespace acmd

int main(int argc, char** argv) try {
  const auto settings = acmd::parse_settings(argc, argv);
  if (!settings) {
    std::fputs(acmd::kUsage, stderr);
    return 2;
  }
  if (settings->library) {
    acmd::load_through_library(*settings, settings->duration.value_or(acmd::Duration{}));
    return 0;
  }
  acmd::raise_descriptor_limit();
  acmd::Load load{*settings};
  load.run();
  const bool succeeded = load.report();
  while (settings->hold && std::getchar() != EOF) {
  }
  return succeeded ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_load: %s\n", error.what());
  return 2;
}
