// The real publisher on a SwitchedFabric, whose SA has one queue.
#pragma once

#include "map/publisher/publisher.h"
#include "tests/map/rig/memory_store.h"
#include "tests/map/rig/switched_fabric.h"

namespace acmd::sim {

class PublisherRig final : private SaLink {
 public:
  struct Census {
    size_t paths = 0;  // That the SA has.
    size_t missing = 0;
    size_t wrong = 0;
    size_t altered = 0;  // Those of the wrong ones for which the SA has a path.
  };

  // No publisher runs yet.
  explicit PublisherRig(const TreeShape& shape = {}, uint64_t seed = 1);

  void start();
  void pass(Duration duration) { scheduler.advance(duration); }
  void await_whole() { store.await_whole(scheduler); }
  // Lets time pass until the SM has done one.
  void sweep();
  publisher::Status status() const { return publisher_.value().status(); }

  // What the current version gives a host, however old its head is.
  std::optional<PathRecord> find(const SwitchedFabric::Host& from, const PathQuery& query) const;
  // Of all pairs of hosts, or of so many, with this partition and service ID.
  Census census(PKey pkey = kDefaultPKey, std::optional<uint64_t> service_id = {}, size_t samples = 0);

  Scheduler scheduler;
  SwitchedFabric fabric;
  MemoryStore store;
  publisher::Settings settings{.has_key = true};
  // What the publisher reads. By default, the policy that the SM will load in its next sweep.
  std::function<Result<std::string>()> read_policy;
  std::vector<std::string> log;

  // The SA.
  std::function<bool(const SaHeader&)> ignores;
  Duration reply_delay{};  // As behind others' requests.
  Duration busy_time{};
  Duration longest_request{};
  size_t requests = 0;
  size_t path_tables = 0;
  size_t errors_logged = 0;

 private:
  void send(const PortInfo& port, Bytes message, Duration timeout) override;
  bool accept_reports() override { return false; }
  void serve(const std::vector<uint8_t>& message);

  Wire wire_;
  std::deque<std::vector<uint8_t>> queue_;
  Log log_;
  std::optional<SaClient> client_;
  std::optional<publisher::Publisher> publisher_;
};

}  // namespace acmd::sim
