#include "tests/map/rig/judged_publisher.h"

#include <algorithm>
#include <array>

#include "tests/map/rig/publisher_rig.h"

namespace acmd::sim {
namespace {

constexpr std::array kPartitions{kDefaultPKey, PKey{0x8005}, PKey{0x8006}};
constexpr std::array<std::optional<uint64_t>, 3> kServiceIds{std::nullopt, 150, 250};
constexpr size_t kSteps = 14;

class PublisherSchedule {
 public:
  explicit PublisherSchedule(uint64_t seed) : dice_(~seed), rig_(draw_shape(), seed), fabric_(rig_.fabric) {}

  PublisherVerdict play() {
    set_up();
    rig_.start();
    for (size_t step = 0; step < kSteps && verdict_.objection.empty(); ++step) {
      rig_.pass(dice_.jitter(below(3) == 0 ? 400ms : 4s));
      act();
    }
    rig_.ignores = {};
    rig_.reply_delay = {};
    rig_.pass(large_ ? 100s : quirky_ ? kQuirkBound + 5s : 20s);
    demand_whole();
    if (!verdict_.objection.empty())
      verdict_.objection += fmt::format("\n{}\n{}", story_, fmt::join(rig_.log, "\n"));
    return verdict_;
  }

 private:
  using Host = SwitchedFabric::Host;

  struct Epoch {
    TimePoint ended = TimePoint::max();
    SmState sm;
  };

  size_t below(size_t limit) { return dice_.random() % limit; }
  size_t any_host() { return 1 + below(fabric_.hosts.size() - 1); }  // The first runs the SM.
  SwitchedFabric::Trunk& any_trunk() { return fabric_.trunks[below(fabric_.trunks.size())]; }
  Link any_link() {
    const std::array<unsigned, 6> rates{25'000, 40'000, 56'000, 100'000, 100'000, 200'000};
    const Rate rate = Rate::from_mbps(rates.at(below(rates.size()))).value();
    return Link::of(rate, Mtu{below(4) == 0 ? uint8_t{4} : uint8_t{5}});
  }
  void tell(std::string_view what) {
    story_ += fmt::format("{:.3f} {}\n", to_seconds(rig_.scheduler.now().time_since_epoch()), what);
  }

  TreeShape draw_shape() {
    const size_t pods = 1 + below(2);
    return {pods, pods == 1 ? 3U : 2U,          2,
            2,    pods == 1 ? 0 : 1 + below(2), static_cast<uint8_t>(below(4) == 0 ? 1 : 0)};
  }

  std::vector<PKey> any_pkeys() {
    std::vector<PKey> pkeys{below(6) == 0 ? kDefaultPKey.limited() : kDefaultPKey};
    for (const PKey tenant : std::span{kPartitions}.subspan(1)) {
      if (below(2) == 0) pkeys.push_back(below(3) == 0 ? tenant.limited() : tenant);
    }
    return pkeys;
  }

  PolicyRules any_policy() {
    PolicyRules rules(below(3));
    for (PolicyRule& rule : rules) {
      if (below(2) == 0) rule.service_ids = {100 + 100 * below(2), 299};
      if (below(3) == 0) rule.sources = {fabric_.hosts[any_host()].node.guid};
      if (below(2) == 0)
        rule.destinations = {fabric_.hosts[any_host()].node.guid, fabric_.hosts[any_host()].node.guid};
      if (below(4) == 0) rule.destinations_in = kPartitions[1];
      rule.sl = static_cast<uint8_t>(1 + below(7));
      if (below(3) == 0) rule.mtu_limit = {3};
    }
    return rules;
  }

  void set_up() {
    large_ = below(2) == 0;
    if (large_) rig_.settings.limits = {.most_records = 4, .whole_reading = {}};
    for (size_t i = 1; i < fabric_.hosts.size(); ++i) {
      fabric_.hosts[i].node.pkeys = any_pkeys();
      if (below(4) == 0) fabric_.hosts[i].node.ports[1].link = any_link();
    }
    for (size_t i = below(3); i > 0; --i) any_trunk().link = any_link();
    if (below(2) == 0) fabric_.policy = any_policy();
    if (below(2) == 0) fabric_.engine = SwitchedFabric::Engine::shortest_paths;
    may_be_quirky_ = below(4) == 0;
    if (rig_.scheduler.random() % 3 == 0)
      fabric_.missing_route = {fabric_.hosts.front().node.ports[1].peer, fabric_.hosts.back().lid};
    fabric_.on_change = [this] {
      if (!history_.empty()) history_.back().ended = rig_.scheduler.now();
      ++epochs_;
      tell("  the SA's answers change");
      history_.push_back({.sm = fabric_.sm()});
    };
    fabric_.restart_sm(fabric_.activity());
    rig_.store.on_head = [this](const MemoryStore::Partition& stored) { judge(stored); };
    tell(fmt::format("{} hosts, large {}", fabric_.hosts.size(), large_));
  }

  void act() {
    switch (below(16)) {
      case 0: return restart_sm();
      case 1: return disturb_sa();
      case 2: return add_quirk();
      case 3:
        tell("a light sweep, or a new publisher");
        // A new publisher cannot know what the SM has loaded, so the file must be the SM's.
        return below(3) == 0 && !fabric_.sweeping() && !quirky_ ? rig_.start() : fabric_.light_sweep();
      case 4:
        tell("a host's alias GUID changes");
        return fabric_.set_aliases(any_host(),
                                   below(3) == 0 ? std::vector<Guid>{} : std::vector<Guid>{{dice_.random()}});
      default:
        for (size_t i = 1 + below(2); i > 0; --i) change_fabric();
        fabric_.sweep(dice_.jitter(1500ms));
    }
  }

  void change_fabric() {
    Host& host = fabric_.hosts[any_host()];
    const std::string& name = host.node.description;
    SwitchedFabric::Trunk& trunk = any_trunk();
    const std::string trunk_name = fmt::format("the trunk from LID {} to {}", trunk.lower, trunk.upper);
    switch (below(11)) {
      case 9:
        SwitchedFabric::swap_cables(host, fabric_.hosts[any_host()]);
        return tell(name + " swaps cables");
      case 0:
      case 1: host.up = !host.up; return tell(name + " goes or comes");
      case 2: host.node.ports[1].link = any_link(); return tell(name + " has another link");
      case 3: host.node.pkeys = any_pkeys(); return tell(name + " has other partitions");
      case 4: std::swap(host.lid, fabric_.hosts[any_host()].lid); return tell(name + " swaps LIDs");
      case 5:
      case 6: trunk.up = !trunk.up; return tell(trunk_name + " goes or comes");
      case 7: trunk.link = any_link(); return tell(trunk_name + " has another link");
      case 8: ++fabric_.routing_seed; return tell("other routes");
      default:
        fabric_.policy = below(4) == 0 ? std::nullopt : std::optional{any_policy()};
        return tell("another policy");
    }
  }

  // No port hears of it, and its count of packets is any.
  void restart_sm() {
    tell("the SM restarts with other routes");
    ++fabric_.routing_seed;
    const size_t count = below(3);
    fabric_.restart_sm(count == 0 ? fabric_.activity() - 1 - static_cast<uint32_t>(below(50))
                                  : fabric_.activity() + static_cast<uint32_t>(count - 1));
    // One that ends at the same count is told only by its silence.
    rig_.ignores = [this, until = rig_.scheduler.now() + (count == 0 ? 0s : 1500ms)](const SaHeader&) {
      return rig_.scheduler.now() < until;
    };
  }

  void disturb_sa() {
    const bool lossy = below(2) == 0;
    tell(lossy ? "the SA loses requests for 5 s" : "the SA's delay changes");
    if (!lossy) {
      rig_.reply_delay = below(2) == 0 ? dice_.jitter(100ms) : Duration{};
    } else if (!rig_.ignores) {
      rig_.ignores = [this, until = rig_.scheduler.now() + 5s](const SaHeader&) {
        return rig_.scheduler.now() < until && below(10) == 0;
      };
    }
  }

  // The model is wrong on purpose, for the pairs of some LIDs.
  void add_quirk() {
    if (!may_be_quirky_ || quirky_) return;
    quirky_ = true;
    const bool of_sl = below(2) == 0;
    tell(of_sl ? "the SL now depends on the pair" : "some MTUs now follow from no table");
    fabric_.set_quirk([of_sl](PathRecord& path) {
      if ((path.sgid.guid.value ^ path.dgid.guid.value) % 2 == 0) return;
      if (of_sl) {
        path.sl = 9;
      } else {
        path.mtu = Selected<Mtu>::exactly({1});
      }
    });
  }

  void judge(const MemoryStore::Partition& stored) {
    const TimePoint seen{stored.head.seen.time_since_epoch()};
    if (stored.head.partition == kDefaultPKey)
      tell(fmt::format("  a head from {} before", human(rig_.scheduler.now() - seen)));
    std::erase_if(history_, [seen](const Epoch& epoch) { return epoch.ended < seen; });
    // The same version against the same one epoch gives the same verdict.
    const std::pair now{stored.head.version, history_.size() == 1 ? epochs_ : 0};
    if (std::exchange(judged_[stored.head.partition], now) == now && now.second != 0) return;

    const map::Version& version = stored.version.value();
    const std::vector<map::End> ends = version.content().ends;
    for (const std::optional<uint64_t> service_id :
         std::span{kServiceIds}.first(version.qos() == map::Qos::off ? 2 : 3)) {
      for (const map::End from : ends) {
        for (const map::End to : ends) {
          const PathQuery query{.sgid = {kPrefix, from.guid},
                                .dgid = {kPrefix, to.guid},
                                .dlid = to.lid,
                                .pkey = stored.head.partition,
                                .constraints = {service_id}};
          const auto said = version.find(
              {query.sgid, from.lid, query.dgid, to.lid, query.pkey, is_full(from, query.pkey), service_id});
          if (said) judge_answer(query, *said);
        }
      }
    }
  }

  // A host that has become a limited member knows it. One that has become a full member loses only its own
  // row.
  bool is_full(map::End end, PKey partition) const {
    return std::ranges::any_of(history_, [&](const Epoch& epoch) {
      const auto node = epoch.sm.view.nodes.find(end.lid);
      return node != epoch.sm.view.nodes.end() && std::ranges::count(node->second.pkeys, partition) > 0;
    });
  }

  void judge_answer(const PathQuery& query, const PathRecord& said) {
    ++verdict_.answers;
    if (std::ranges::any_of(history_, [&](const Epoch& epoch) { return epoch.sm.path(query) == said; }))
      return;
    if (std::ranges::any_of(history_, [&](const Epoch& epoch) { return excuses(epoch.sm, query, said); })) {
      ++verdict_.excused;
    } else if (verdict_.objection.empty()) {
      const auto describe = [](const std::optional<PathRecord>& path) {
        return path ? fmt::format("SL {}, MTU {}, {}", path->sl, path->mtu.value, path->rate.value)
                    : "no path";
      };
      verdict_.objection =
          fmt::format("at {:.3f}, from LID {} to {} in {} {}: the map has {}, and the SA {}",
                      to_seconds(rig_.scheduler.now().time_since_epoch()), said.slid, said.dlid, query.pkey,
                      query.constraints, describe(said), describe(fabric_.sm().path(query)));
    }
  }

  bool excuses(const SmState& sm, const PathQuery& query, const PathRecord& said) const {
    if (quirky_) return true;  // Until demand_whole().
    if (fabric_.sweeping() && !sm.route(query) && sm.lids.contains(query.sgid.guid) &&
        sm.lids.contains(query.dgid.guid))
      return true;
    const auto is_alias = [&](Gid gid, Lid lid) {
      const auto node = sm.view.nodes.find(lid.base(fabric_.hosts.front().node.lmc));
      return node != sm.view.nodes.end() && node->second.guid != gid.guid &&
             std::ranges::none_of(fabric_.hosts,
                                  [&](const Host& host) { return host.node.guid == gid.guid; });
    };
    return large_ &&
           (sm.route(query) == said || is_alias(said.sgid, said.slid) || is_alias(said.dgid, said.dlid));
  }

  void demand_whole() {
    for (const PKey partition : kPartitions) {
      for (const std::optional<uint64_t> service_id : kServiceIds) {
        const auto& stored = rig_.store.partitions();
        const bool fresh =
            stored.contains(partition) && stored.at(partition).head.age(wall_time(rig_.scheduler));
        const PublisherRig::Census census = rig_.census(partition, service_id);
        const size_t faults = fresh ? census.missing + census.wrong : census.paths;
        if (faults == 0 || !verdict_.objection.empty()) continue;
        verdict_.objection =
            fmt::format("in the end, partition {} lacks {} of {} paths, and has {} wrong; fresh {}",
                        partition, census.missing, census.paths, census.wrong, fresh);
      }
    }
  }

  Scheduler dice_;
  PublisherRig rig_;
  SwitchedFabric& fabric_;
  bool large_ = false;
  bool may_be_quirky_ = false;
  bool quirky_ = false;
  std::vector<Epoch> history_;
  size_t epochs_ = 0;
  std::map<PKey, std::pair<map::Digest, size_t>> judged_;
  std::string story_;
  PublisherVerdict verdict_;
};

}  // namespace

PublisherVerdict judge_publisher(uint64_t seed) { return PublisherSchedule{seed}.play(); }

}  // namespace acmd::sim
