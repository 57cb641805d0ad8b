// What bench/map.py cannot do in the lab.
//
//   bench_map job HOSTS JOB        simulates an all-to-all start, and prints the figures as JSON
//   bench_map pad FROM TO PORTS    copies a uniform map, with ports of random GUIDs added, under a fresh head
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/number.h"
#include "tests/map/rig/map_rig.h"

namespace acmd {
namespace {

// Each host has one question open at a time, as a rank has.
class Rank {
 public:
  struct Job {
    sim::Cluster& cluster;
    size_t size;
    size_t running = size;
    uint64_t wrong = 0;
  };

  Rank(Job& job, size_t number) : job_(job), number_(number) {}

  void go_on() {
    Resolver& resolver = job_.cluster.host(number_).resolver();
    while (++step_ < job_.size) {
      const Question question = sim::to(job_.cluster.host(target()).gid());
      if (const auto answer = resolver.answer_now(question)) {
        judge(*answer);
        continue;
      }
      ticket_ = resolver.resolve(question, [this](const Answer& answer) {
        judge(answer);
        go_on();
      });
      return;
    }
    --job_.running;
  }

 private:
  size_t target() const { return 1 + (number_ - 1 + step_) % job_.size; }
  void judge(const Answer& answer) {
    if (answer.failure != Failure::none || answer.path != job_.cluster.truth(number_, target())) ++job_.wrong;
  }

  Job& job_;
  size_t number_;
  size_t step_ = 0;
  Ticket ticket_;
};

void simulate(size_t hosts, size_t job_size) {
  sim::Cluster cluster{hosts, {.daemons = job_size}};
  sim::MapRig rig{cluster};
  rig.start();
  rig.await_whole();
  cluster.pass(5s);
  cluster.reset_counts();

  Rank::Job job{cluster, job_size};
  std::deque<Rank> ranks;
  const TimePoint start = cluster.scheduler().now();
  for (size_t number = 1; number <= job_size; ++number) {
    rig.serve(cluster.host(number));
    ranks.emplace_back(job, number).go_on();
  }
  if (!sim::run_until(cluster.scheduler(), [&] { return job.running == 0; }))
    throw std::runtime_error{"the job never started"};
  fmt::print(R"({{"seconds": {}, "requests": {}, "wrong": {}}})"
             "\n",
             to_seconds(cluster.scheduler().now() - start), cluster.sa().load.total(), job.wrong);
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
  if (words.at(0) == "job") {
    acmd::simulate(number(1), number(2));
  } else {
    acmd::pad(words.at(1), words.at(2), number(3));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_map: %s\n", error.what());
  return 1;
}
