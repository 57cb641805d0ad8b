#include "bench/sim/cases.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <deque>

#include "tests/sim/cluster/cluster.h"

namespace acmd::sim {
namespace {

constexpr size_t kRack = 40;
constexpr size_t kSubscribers = 100;
constexpr size_t kPathsInUse = 4;
// How many questions each host of the job has open: fewer, and more, than make a burst that fetches a table.
constexpr std::array<size_t, 2> kAtOnce{64, 512};
// A case has collapsed where more than this share of its requests are retries.
constexpr double kMostRetries = 0.05;

class Bench {
 public:
  explicit Bench(const Settings& settings)
      : settings_(settings),
        cluster_(settings.hosts, {.options = {.table_fetch = settings.table_fetch},
                                  .sa = settings.sa,
                                  .daemons = 0,
                                  .seed = settings.seed}) {
    for (size_t n = 1; n <= cluster_.size(); ++n) {
      owners_[Cluster::ip(n)] = owners_[address(Cluster::name(n))] = &cluster_.host(n).port();
    }
    listen(spread_over_cluster(settings.listeners));
  }

  bool run() {
    fmt::print("{:<38}{:>10}{:>8}{:>9}{:>11}{:>9}{:>12}{:>8}{:>10}\n", "case", "requests", "tables",
               "retries", "peak queue", "dropped", "multicasts", "failed", "settled");
    measure("cold boot", [&] {
      for (Host& host : cluster_.hosts()) host.start();
    });
    measure("SM failover, idle hosts", [&] { cluster_.sa().fail_over(); });
    use_a_few_paths();
    cluster_.settle();
    measure(fmt::format("SM failover, {} paths a host in use", kPathsInUse), [&] {
      cluster_.sa().fail_over();
      use_a_few_paths();
    });
    measure(fmt::format("rack of {} reboots", kRack), [&] { reboot_rack(); });
    set_traps(true);
    measure(fmt::format("the same, {} hosts with sa_traps", kSubscribers), [&] { reboot_rack(); });
    set_traps(false);

    const std::vector<size_t> job = spread_over_cluster(settings_.job);
    listen(job);
    for (const size_t at_once : kAtOnce) {
      for (const size_t n : job) cluster_.host(n).resolver().flush();
      cluster_.pass(10min);
      measure(fmt::format("all-to-all of {}, {} at once", job.size(), at_once),
              [&] { start_job(job, at_once); });
    }
    return all_held_;
  }

 private:
  // One of a host's clients. It asks for one destination after another.
  struct Client {
    size_t host = 0;
    std::function<size_t()> next;  // Zero at the end.
    bool by_gid = false;
    std::shared_ptr<void> host_busy;  // Shared by the host's clients.
    Ticket ticket;
  };

  std::vector<size_t> spread_over_cluster(size_t count) const {
    std::vector<size_t> numbers(std::min(count, cluster_.size()));
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = (i + 1) * cluster_.size() / numbers.size();
    return numbers;
  }

  // Every host learns from every multicast, which for all of them would not fit into one process. So besides
  // these hosts, only the one that is asked for hears a multicast.
  void listen(const std::vector<size_t>& numbers) {
    std::vector<Port*> listeners;
    listeners.reserve(numbers.size());
    for (const size_t n : numbers) listeners.push_back(&cluster_.host(n).port());
    cluster_.subnet().audience = [this, listeners](const Datagram& datagram) {
      std::vector<Port*> audience = listeners;
      const auto message = PeerMessage::parse(datagram.bytes);
      const auto owner = message ? owners_.find(message->destination) : owners_.end();
      if (owner != owners_.end() && std::ranges::count(audience, owner->second) == 0) {
        audience.push_back(owner->second);
      }
      return audience;
    };
  }

  void go_on(Client& client) {
    Resolver& resolver = cluster_.host(client.host).resolver();
    while (const size_t target = client.next()) {
      const Question question = client.by_gid ? to(cluster_.host(target).gid()) : to(Cluster::ip(target));
      const auto check = [this, &client, target](const Answer& answer) {
        if (!answer.ok() || answer.path != cluster_.truth(client.host, target)) ++failed_;
      };
      if (const auto answer = resolver.answer_now(question)) {
        check(*answer);
        continue;
      }
      client.ticket = resolver.resolve(question, [this, &client, check](const Answer& answer) {
        check(answer);
        go_on(client);
      });
      return;
    }
    client.host_busy.reset();
  }

  // Each host asks for its next few neighbours, at some moment within five seconds.
  void use_a_few_paths() {
    for (size_t n = 1; n <= cluster_.size(); ++n) {
      const auto next = [n, size = cluster_.size(), done = size_t{0}]() mutable {
        return done == kPathsInUse ? 0 : (n + done++) % size + 1;
      };
      Client& client = clients_.emplace_back(Client{.host = n, .next = next, .by_gid = true});
      cluster_.subnet().wire.after(cluster_.scheduler().jitter(5s), [this, &client] { go_on(client); });
    }
  }

  // All hosts start at the same instant, each with the rank after its own.
  void start_job(const std::vector<size_t>& job, size_t at_once) {
    for (size_t rank = 0; rank < job.size(); ++rank) {
      const auto next = [&job, rank, done = std::make_shared<size_t>(0)] {
        return *done + 1 == job.size() ? 0 : job[(rank + ++*done) % job.size()];
      };
      // A host that is done gives its memory back, or the job's tables would take several gigabytes.
      const std::shared_ptr<void> busy{
          &cluster_.host(job[rank]),
          [this](Host* host) { cluster_.subnet().wire.after({}, [host] { host->resolver().flush(); }); }};
      for (size_t i = 0; i < at_once; ++i)
        go_on(clients_.emplace_back(Client{.host = job[rank], .next = next, .host_busy = busy}));
    }
  }

  // The time that the rack is off does not count.
  void reboot_rack() {
    const size_t first = cluster_.size() / 2;
    for (size_t n = first; n < first + kRack; ++n) {
      retries_before_ -= cluster_.host(n).sa_client().stats().counts[SaCount::retries];
      cluster_.host(n).crash();
      cluster_.host(n).unplug();
    }
    cluster_.settle();
    for (size_t n = first; n < first + kRack; ++n) {
      cluster_.host(n).plug();
      cluster_.host(n).start();
    }
  }

  void set_traps(bool on) {
    for (size_t n = 1; n <= std::min(kSubscribers, cluster_.size()); ++n) {
      cluster_.host(n).config.options.sa_traps = on;
      cluster_.host(n).reload();
    }
    cluster_.settle();
  }

  uint64_t all_retries() {
    uint64_t sum = 0;
    for (Host& host : cluster_.hosts()) {
      if (host.running()) sum += host.sa_client().stats().counts[SaCount::retries];
    }
    return sum;
  }

  void measure(const std::string& name, const std::function<void()>& cause) {
    cluster_.reset_counts();
    failed_ = 0;
    retries_before_ = all_retries();
    const TimePoint start = cluster_.scheduler().now();
    cause();
    cluster_.settle();
    clients_.clear();

    for (Host& host : cluster_.hosts()) {
      const auto& groups = cluster_.subnet().groups;
      if (groups.empty() || !groups.begin()->second.has(host.port())) ++failed_;
    }
    const SaLoad& load = cluster_.sa().load;
    const uint64_t retries = all_retries() - retries_before_;
    const bool held =
        failed_ == 0 && static_cast<double>(retries) <= kMostRetries * static_cast<double>(load.total());
    all_held_ = all_held_ && held;
    fmt::print("{:<38}{:>10}{:>8}{:>9}{:>11}{:>9}{:>12}{:>8}{:>8.2f} s{}{}\n", name, load.total(),
               load[Ask::table], retries, load.peak_queue, load.overflow, cluster_.subnet().multicasts,
               failed_, to_seconds(cluster_.scheduler().now() - start),
               load.reports == 0 ? "" : fmt::format("  and {} Reports", load.reports),
               held ? "" : "  COLLAPSED");
    std::fflush(stdout);
  }

  const Settings& settings_;
  Cluster cluster_;
  absl::flat_hash_map<Address, Port*> owners_;
  std::deque<Client> clients_;
  uint64_t failed_ = 0;
  uint64_t retries_before_ = 0;
  bool all_held_ = true;
};

}  // namespace

bool run_cases(const Settings& settings) {
  fmt::print(
      "SIMULATED: {} hosts run the real resolver under a simulated clock (seed {}).\n"
      "The SA serves {} requests a second, takes {:.1f} us for each record of a table, and drops what does "
      "not\n"
      "fit into a queue of {}. Multicasts reach the host that is asked for, and {} others or the job's "
      "hosts.\n\n",
      settings.hosts, settings.seed, settings.sa.requests_per_second,
      to_seconds(settings.sa.record_cost) * 1e6, settings.sa.queue_limit, settings.listeners);
  const bool held = Bench{settings}.run();
  fmt::print("\nTarget (no failed question or join, and at most {:.0f}% retries in each case): {}\n",
             kMostRetries * 100, held ? "met" : "MISSED");
  return held;
}

}  // namespace acmd::sim
