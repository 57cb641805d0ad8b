// What bench/map.py cannot do in the lab.
//
// - crowd HOSTS: simulates all hosts asking for 100 peers at once, and prints the figures as JSON.
// - heads SECONDS: on a host, fetches heads from the publisher at the SM, and prints how many.
// - pad FROM TO PORTS: copies a uniform map, with ports of random GUIDs added, under a fresh head.
#include <arpa/inet.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/fd.h"
#include "base/number.h"
#include "fabric/adapters.h"
#include "fabric/umad_offers.h"
#include "map/format/sealing.h"
#include "tests/map/rig/served_rig.h"

namespace acmd {
namespace {

// A copy of the map for each host would not fit in memory, so a host's daemon ends with its last answer.
class Crowd {
 public:
  static constexpr size_t kPeers = 100;

  explicit Crowd(size_t hosts) : cluster_(hosts, {.daemons = 0}) {
    cluster_.subnet().audience = [](const sim::Datagram&) { return std::vector<sim::Port*>{}; };
    for (sim::Host& host : cluster_.hosts())
      cluster_.subnet().set_gid(host.port(), {sim::kPrefix, {chance().random()}});
    cluster_.host(hosts).port().bottleneck = sim::kRate10;
    rig_.servers.processes = 4;
    rig_.start();
    rig_.map().await_whole();
    for (size_t number = 2; number <= hosts; ++number) {
      cluster_.host(number).start();
      rig_.serve(cluster_.host(number));
    }
    cluster_.pass(80s);
    reboot();
    cluster_.pass(9500ms);
  }

  void run() {
    cluster_.reset_counts();
    started_ = chance().now();
    for (size_t number = 2; number <= cluster_.size(); ++number) ask(number);
    reboot();
    if (!sim::run_until(chance(), [this] { return waiting_.empty(); }))
      throw std::runtime_error{"the job never started"};
    fmt::print(R"({{"seconds": {}, "questions": {}, "requests": {}, "wrong": {}, "bytes": {}}})"
               "\n",
               to_seconds(chance().now() - started_), tickets_.size(), cluster_.sa().load.total(), wrong_,
               rig_.map().head().version_size + rig_.map().head().base_size);
  }

 private:
  Scheduler& chance() { return cluster_.scheduler(); }

  // Of the first host, which is no part of the job. It is back after 5 s.
  void reboot() {
    cluster_.subnet().wire.after(500ms, [this] { cluster_.host(1).unplug(); });
    cluster_.subnet().wire.after(5500ms, [this] { cluster_.host(1).plug(); });
  }

  void ask(size_t number) {
    for (size_t i = 0; i < kPeers; ++i) {
      const size_t target = 2 + chance().random() % (cluster_.size() - 1);
      Question question = sim::to(cluster_.host(target).gid());
      question.asker = Asker::kernel;
      ++waiting_[number];
      tickets_.push_back(cluster_.host(number).resolver().resolve(question, [=, this](const Answer& answer) {
        if (!answer.ok() || answer.path != cluster_.truth(number, target)) ++wrong_;
        if (--waiting_[number] != 0) return;
        waiting_.erase(number);
        cluster_.subnet().wire.after({}, [=, this] { rig_.retire(cluster_.host(number)); });
      }));
    }
  }

  sim::Cluster cluster_;
  sim::ServedRig rig_{cluster_};
  TimePoint started_;
  std::vector<Ticket> tickets_;
  absl::flat_hash_map<size_t, size_t> waiting_;  // How many questions of each host.
  size_t wrong_ = 0;
};

map::Offer find_publisher() {
  EventLoop loop;
  const PortInfo port = list_ports().value().at(0);
  std::optional<OfferReply> reply;
  OfferAskers askers{loop};
  const Ticket ticket =
      askers.ask(port.id, {.lid = port.sm_lid, .query = map::Query{kDefaultPKey, port.gid.guid}.encode()},
                 [&](const std::optional<OfferReply>& got) {
                   reply = got;
                   loop.stop();
                 });
  loop.run();
  return map::Offer::parse(reply.value().data.value()).value();
}

// On 64 connections, each with one request open.
void fetch_heads(Duration duration) {
  const map::Offer offer = find_publisher();
  const std::string authority = offer.locations.at(0).substr(std::strlen("http://"));
  const size_t colon = authority.find(':');
  sockaddr_in address{AF_INET, htons(parse_number<uint16_t>(authority.substr(colon + 1)).value())};
  ::inet_pton(AF_INET, authority.substr(0, colon).c_str(), &address.sin_addr);
  const std::string request =
      fmt::format("GET /{}/{} HTTP/1.1\r\nHost: {}\r\nUser-Agent: acmd\r\nAccept: */*\r\n\r\n",
                  map::Seal{offer.secret.to_string()}.folder(), map::head_path(kDefaultPKey), authority);
  std::array<Fd, 64> connections;
  for (Fd& fd : connections) {
    fd = Fd{::socket(AF_INET, SOCK_STREAM, 0)};
    if (::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw std::runtime_error{"cannot connect"};
    ::send(fd.get(), request.data(), request.size(), 0);
  }
  size_t heads = 0;
  for (const TimePoint end = Clock::now() + duration; Clock::now() < end; heads += connections.size()) {
    for (const Fd& fd : connections) {
      std::string response;
      constexpr std::string_view kLength = "Content-Length: ";
      for (size_t wanted = SIZE_MAX; response.size() < wanted;) {
        std::array<char, 1024> block{};
        const ssize_t size = ::recv(fd.get(), block.data(), block.size(), 0);
        if (size <= 0) throw std::runtime_error{"the server has hung up"};
        response.append(block.data(), static_cast<size_t>(size));
        if (const size_t blank = response.find("\r\n\r\n"); blank != std::string::npos)
          wanted = blank + 4 + std::strtoul(&response[response.find(kLength) + kLength.size()], nullptr, 10);
      }
      if (!response.starts_with("HTTP/1.1 200")) throw std::runtime_error{printable(response)};
      ::send(fd.get(), request.data(), request.size(), 0);
    }
  }
  fmt::print("{}\n", heads);
}

void pad(const std::filesystem::path& from, const std::filesystem::path& to, size_t ports) {
  const auto read = [&](const std::string& name, size_t = 0) {
    std::ifstream file{from / name, std::ios::binary};
    return std::vector<uint8_t>(std::istreambuf_iterator<char>{file}, {});
  };
  const auto write = [&](const std::string& name, Bytes bytes) {
    std::ofstream{to / name, std::ios::binary}.write(reinterpret_cast<const char*>(bytes.data()),
                                                     std::ssize(bytes));
  };
  map::Head head = map::Head::parse(read(map::head_path(kDefaultPKey))).value();
  const map::Content real =
      map::Version::open(map::VersionLoader{}.load(head, read).value(), head).value().content();
  const map::QosProfileTable& table = real.tables.front();
  const auto a_host =
      static_cast<size_t>(std::ranges::max_element(table.source_classes) - table.source_classes.begin());

  std::map<map::End, size_t> models;
  Lid lid;
  for (size_t end = 0; end < real.ends.size(); ++end) {
    models[real.ends[end]] = end;
    lid = std::max(lid, real.ends[end].lid);
  }
  for (Scheduler chance{1}; models.size() < ports;) models[{{chance.random()}, {++lid.value}}] = a_host;
  map::Content content{.partition = real.partition, .prefix = real.prefix};
  map::QosProfileTable& padded = content.tables.emplace_back(map::QosProfileTable{
      .traits = table.traits, .height = table.height, .width = table.width, .cells = table.cells});
  for (const auto& [end, model] : models) {
    content.ends.push_back(end);
    padded.source_classes.push_back(table.source_classes[model]);
    padded.destination_classes.push_back(table.destination_classes[model]);
    padded.loopback.push_back(table.loopback[model]);
  }
  const std::vector<uint8_t> file = map::compress(content.encode());
  head.version = map::Digest::of(file);
  head.version_size = static_cast<uint32_t>(file.size());
  head.base_size = 0;
  head.seen = map::wall_now();
  std::filesystem::create_directories(to / map::partition_folder(kDefaultPKey));
  write(map::file_path(kDefaultPKey, head.version), file);
  write(map::head_path(kDefaultPKey), head.to_file());
}

}  // namespace
}  // namespace acmd

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  const auto number = [&](size_t index) { return acmd::parse_number<uint16_t>(words.at(index)).value(); };
  if (words.at(0) == "crowd") {
    acmd::Crowd{number(1)}.run();
  } else if (words.at(0) == "heads") {
    acmd::fetch_heads(std::chrono::seconds{number(1)});
  } else {
    acmd::pad(words.at(1), words.at(2), number(3));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_map: %s\n", error.what());
  return 1;
}
