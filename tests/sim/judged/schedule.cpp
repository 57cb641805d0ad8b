#include "tests/sim/judged/schedule.h"

#include <array>
#include <exception>

#include "tests/sim/judged/clients.h"

namespace acmd::sim {
namespace {

class Play {
 public:
  Play(Dice& dice, std::FILE* trace)
      : setting_(dice), court_(setting_.hosts, setting_.layout, trace), clients_(setting_, court_) {
    // Each schedule has only some kinds of fault, so that the others do not always hide what those do.
    for (const Fault fault : kFaults) {
      if (dice.one_in(3)) faults_.push_back(fault);
    }
    if (faults_.empty()) faults_.push_back(&Play::move_lid);
    if (setting_.files) faults_.insert(faults_.end(), {&Play::write_files, &Play::reload});
    if (setting_.map) faults_.insert(faults_.end(), {&Play::disturb_map, &Play::reroute});
    set_up();
  }

  Court& court() { return court_; }

  void step(Dice& dice) {
    const size_t roll = dice.below(20);
    if (roll < 5) {
      (this->*faults_[dice.below(faults_.size())])(dice);
    } else if (roll < 11) {
      court_.pass(dice.up_to(
          dice.among<Duration>({100us, 20ms, 500ms, 2s, 5s, setting_.lease(), 2 * setting_.lease()})));
    } else {
      clients_.act(dice);
    }
    court_.judge_costs();
  }

  // Once all is well again, no failure has an excuse.
  void end(Dice& dice) {
    court_.tell("all is mended");
    if (setting_.map) court_.kill_publisher();
    court_.change([&] {
      subnet().peer_faults = subnet().probe_faults = sa().behaviour.faults = {};
      sa().set_delay({});
      sa().resume();
      for (size_t number = 1; number <= kCast; ++number) host(number).plug();
    });
    court_.adjourn();
    court_.pass(2min);
    clients_.ask_for_each(dice);
    court_.adjourn();
  }

 private:
  using Fault = void (Play::*)(Dice&);

  Host& host(size_t number) { return court_.host(number); }
  Sa& sa() { return court_.cluster().sa(); }
  Subnet& subnet() { return court_.cluster().subnet(); }
  bool is_function(size_t number) const { return setting_.functions && (number == 4 || number == 6); }
  size_t physical(size_t number) const { return is_function(number) ? 2 : number; }

  size_t any_host(Dice& dice) const { return setting_.any_host(dice); }

  void set_up() {
    court_.tell("{}", describe(setting_));
    court_.tell("QoS: {}", policy());
    court_.change([&] {
      for (Host& each : court_.cluster().hosts()) {
        const size_t number = each.port().index + 1;
        each.port().answers_probes = !setting_.deaf_fabric;
        each.port().info.pkeys = {setting_.is_limited(number) ? kDefaultPKey.limited() : kDefaultPKey};
        if (number != kCrowd) each.port().info.pkeys.push_back(kTenant);
      }
      sa().set_delay(setting_.sa_delay);
      for (size_t number = 1; number <= kCast; ++number) {
        Host& each = host(number);
        each.config.addresses = {{address(Cluster::name(number)), each.port().info.id, kDefaultPKey}};
        if (is_function(number)) subnet().share_lid(host(2).port(), each.port());
        court_.tell("node{} is {} at LID {}", number, each.gid(), each.lid());
      }
      host(ip_owner_).add_ip(floating_ip());
      give_name(name_owner_);
    });
    if (setting_.map) {
      court_.tell("there is a fabric map{}", setting_.map_at_sm ? " at the SM" : "");
      court_.add_map({kDefaultPKey, kTenant}, setting_.map_at_sm);
      court_.start_publisher();
    }
    if (setting_.files) court_.write_files(1, true, setting_.favourite % 2 == 0);
    for (size_t number = 1; number <= kDaemons; ++number) court_.start(number);
  }

  std::string policy() {
    const auto& qos = subnet().qos;
    if (!qos || qos->empty()) return qos ? "on, with no rules" : "off";
    return fmt::format("SL {} for the first service, else {}", qos->front().sl, qos->back().sl);
  }

  // Faults of the fabric.

  void tell_functions_too(size_t number) {
    for (size_t each = 1; each <= kCast; ++each) {
      if (physical(each) == number) host(each).notice(PortEvent::changed);
    }
  }

  void swap_lids(size_t one, size_t other) {
    const Lid first = host(one).lid();
    subnet().set_lid(host(one).port(), host(other).lid());
    subnet().set_lid(host(other).port(), first);
    court_.tell("node{} gets LID {}, and node{} LID {}", one, host(one).lid(), other, first);
  }

  // Only the ports that move see an event.
  void move_lid(Dice& dice) {
    const size_t one = physical(any_host(dice));
    const size_t other = physical(1 + dice.below(kCast));
    court_.change([&] {
      if (one != other && dice.one_in(2)) {
        swap_lids(one, other);
        tell_functions_too(other);
      } else {
        subnet().set_lid(host(one).port(), subnet().unused_lid());
        court_.tell("node{} gets LID {}", one, host(one).lid());
      }
      tell_functions_too(one);
    });
  }

  void reroute(Dice& dice) {
    const size_t number = any_host(dice);
    const auto rate = dice.among<std::optional<Rate>>({std::nullopt, kRate10, kRate40});
    court_.change([&] { host(number).port().bottleneck = rate; });
    court_.tell("the routes of node{} carry {}", number, rate.value_or(kRate100).to_string());
  }

  void switch_qos(Dice& dice) {
    court_.change([&] { subnet().qos = any_policy(dice); });
    court_.tell("QoS is now: {}", policy());
  }

  void set_link(size_t number, bool up) {
    court_.change([&] {
      court_.tell("node{}'s link is {}", number, up ? "up" : "down");
      for (size_t each = 1; each <= kCast; ++each) {
        if (each != number && physical(each) != number) continue;
        if (!up) host(each).unplug();
        if (up && (each == physical(each) || host(physical(each)).port().info.active())) host(each).plug();
      }
    });
  }

  void toggle_link(Dice& dice) {
    const size_t number = dice.one_in(4) ? 1 : any_host(dice);
    set_link(number, !host(number).port().info.active());
  }

  // The host is deaf to whatever happens meanwhile, and its link may come back at another rate.
  void flap_link(Dice& dice) {
    const size_t number = dice.one_in(2) ? 1 : any_host(dice);
    set_link(number, false);
    (this->*dice.among<Fault>({&Play::move_lid, &Play::move_ip, &Play::move_name, &Play::reroute}))(dice);
    court_.pass(dice.up_to(dice.among<Duration>({1ms, 1s})));
    if (dice.one_in(4)) {
      court_.change([&] { host(number).port().info.rate = dice.among({kRate40, kRate100}); });
      court_.tell("node{}'s link trains to {}", number, host(number).port().info.rate.to_string());
    }
    set_link(number, true);
  }

  void replace_adapter(Dice& dice) {
    const size_t number = any_host(dice);
    set_link(number, false);
    court_.change([&] { host(number).change_gid(); });
    court_.tell("node{} is now {}", number, host(number).gid());
    set_link(number, true);
  }

  void toggle_partition(Dice& dice) {
    const size_t number = any_host(dice);
    std::vector<PKey> pkeys = host(number).port().info.pkeys;
    const bool was_full = pkeys.back() == kTenant;
    pkeys.resize(1);
    if (!was_full || dice.one_in(3)) pkeys.push_back(was_full ? kTenant.limited() : kTenant);
    court_.tell("node{}'s last P_Key is now {}", number, pkeys.back());
    court_.change([&] { host(number).set_pkeys(pkeys); });
  }

  void toggle_probes(Dice& dice) {
    const size_t number = any_host(dice);
    bool& answers = host(number).port().answers_probes;
    answers = !answers;
    court_.tell("node{} answers probes: {}", number, answers);
  }

  // Faults of the subnet manager, and of messages.

  void fail_over(Dice& dice) {
    court_.change([&] {
      court_.tell("a new SM takes over");
      const auto meanwhile = [&] {
        const size_t one = physical(any_host(dice));
        if (dice.one_in(2)) swap_lids(one, physical(1 + dice.below(kCast)));
        if (!dice.one_in(4)) return;
        subnet().qos = any_policy(dice);
        court_.tell("QoS is now: {}", policy());
      };
      dice.one_in(2) ? sa().fail_over(meanwhile) : sa().restart(meanwhile);
    });
  }

  void toggle_sa(Dice& dice) {
    if (sa().out() && dice.one_in(2)) return fail_over(dice);
    const bool dies = dice.one_in(2);
    court_.change([&] {
      court_.tell("the SA {}", sa().out() ? "is back" : dies ? "dies" : "falls silent");
      if (sa().out()) return sa().resume();
      dies ? sa().die() : sa().fall_silent();
    });
  }

  void disturb(Faults& faults, std::string_view which, Dice& dice) {
    court_.change([&] {
      faults = faults.any() && !dice.one_in(3)
                   ? Faults{}
                   : Faults{.loss = dice.among({0.0, 0.1, 0.3, 1.0}),
                            .duplicates = dice.among({0.0, 0.2}),
                            .delay = dice.among<Duration>({0ms, 1ms, 50ms, 900ms})};
    });
    court_.tell("{} messages: loss {}, duplicates {}, delay up to {}", which, faults.loss, faults.duplicates,
                human(faults.delay));
  }

  void disturb_sa_messages(Dice& dice) { disturb(sa().behaviour.faults, "the SA's", dice); }
  void disturb_peer_messages(Dice& dice) { disturb(subnet().peer_faults, "the peers'", dice); }

  void disturb_probes(Dice& dice) { disturb(subnet().probe_faults, "the probes'", dice); }

  void slow_down_sa(Dice& dice) {
    const Duration delay = dice.one_in(3) ? Duration{} : any_sa_delay(dice);
    court_.change([&] { sa().set_delay(delay); });
    court_.tell("the SA answers after {}", human(delay));
  }

  void spoil_tables(Dice& dice) {
    sa().behaviour.tables = static_cast<Tables>(dice.below(5));
    court_.tell("the SA's way with tables is now number {}", static_cast<int>(sa().behaviour.tables));
  }

  void disturb_map(Dice& dice) {
    MapRig& rig = court_.map();
    switch (dice.below(5)) {
      case 0: court_.kill_publisher(); break;
      case 1: rig.disk_full = true; break;
      case 2: rig.servers.at(dice.below(2)) = static_cast<MapRig::Server>(dice.below(5)); break;
      case 3: rig.host_clock_error = dice.among<std::chrono::milliseconds>({-2s, 0s, 2s}); break;
      default:
        rig.disk_full = false;
        rig.servers = {};
        court_.start_publisher();
    }
    if (ServedRig* const served = court_.served_map()) {
      served->server_hangs = rig.servers[0] == MapRig::Server::hangs;
      served->host_clock_error = rig.host_clock_error;
    }
    court_.tell(
        "the map: publisher runs {}, disk full {}, servers' faults {} and {}, hosts' clocks {} ms ahead",
        rig.running(), rig.disk_full, static_cast<int>(rig.servers[0]), static_cast<int>(rig.servers[1]),
        rig.host_clock_error.count());
  }

  // Faults of hosts.

  void move_ip(Dice& dice) {
    const size_t heir = 1 + dice.below(kCast);
    court_.change([&] {
      court_.tell("{} moves from node{} to node{}", floating_ip().to_string(), ip_owner_, heir);
      host(std::exchange(ip_owner_, heir)).remove_ip(floating_ip());
      host(heir).add_ip(floating_ip());
    });
  }

  // The kernel learns of the new owner from its traffic, or forgets.
  void move_ip_and_ping(Dice& dice) {
    move_ip(dice);
    const size_t number = any_asker(dice);
    const bool pings = !dice.one_in(4) && number != ip_owner_;
    court_.tell("node{}'s kernel {}", number, pings ? "learns who has it" : "flushes its neighbours");
    court_.change([&] { pings ? host(number).kernel.ping(floating_ip()) : host(number).kernel.flush(); });
  }

  void give_name(size_t number) {
    host(number).config.addresses->push_back({floating_name(), host(number).port().info.id, kDefaultPKey});
    if (host(number).running()) host(number).reload();
  }

  void move_name(Dice& dice) {
    const size_t heir = 1 + dice.below(kDaemons);
    court_.change([&] {
      court_.tell("{} moves from node{} to node{}", floating_name().to_string(), name_owner_, heir);
      Host& old = host(std::exchange(name_owner_, heir));
      old.config.addresses->pop_back();
      if (old.running()) old.reload();
      give_name(heir);
    });
  }

  void toggle_daemon(Dice& dice) {
    const size_t number = 1 + dice.below(kDaemons);
    const bool crashes = host(number).running() && number != 1 && dice.one_in(2);
    court_.tell("node{}'s daemon {}", number, crashes ? "crashes" : "starts anew");
    crashes ? court_.crash(number) : court_.start(number);
  }

  void hang(Dice& dice) {
    court_.tell("the daemons hang");
    court_.hang();
    for (size_t turns = 1 + dice.below(4); turns > 0; --turns) {
      if (dice.one_in(2))
        (this->*dice.among<Fault>({&Play::move_lid, &Play::toggle_link, &Play::reroute, &Play::fail_over}))(
            dice);
      if (dice.one_in(2)) clients_.connect(dice);
      court_.pass(dice.up_to(dice.among<Duration>({100ms, 2s, 20s})));
    }
    court_.tell("the daemons wake");
    court_.wake();
  }

  void slow_down_events(Dice& dice) {
    const size_t number = any_asker(dice);
    court_.tell("node{} sees its events late", number);
    court_.delay_events(number, 50ms);
  }

  void flush(Dice& dice) {
    const size_t number = any_asker(dice);
    court_.tell("node{} is flushed", number);
    court_.flush(number);
  }

  void reload(Dice& dice) {
    const size_t number = any_asker(dice);
    court_.tell("node{} reloads", number);
    court_.reload(number);
  }

  void write_files(Dice& dice) {
    const size_t number = any_asker(dice);
    const bool routes = !dice.one_in(3);
    const bool hosts = !routes || dice.one_in(3);
    court_.write_files(number, routes, hosts);
    court_.tell("node{} gets new files: routes {}, hosts {}", number, routes, hosts);
  }

  static constexpr std::array<Fault, 25> kFaults{&Play::hang,
                                                 &Play::slow_down_sa,
                                                 &Play::slow_down_sa,
                                                 &Play::toggle_probes,
                                                 &Play::disturb_probes,
                                                 &Play::move_lid,
                                                 &Play::move_lid,
                                                 &Play::reroute,
                                                 &Play::switch_qos,
                                                 &Play::toggle_link,
                                                 &Play::flap_link,
                                                 &Play::replace_adapter,
                                                 &Play::toggle_partition,
                                                 &Play::fail_over,
                                                 &Play::toggle_sa,
                                                 &Play::disturb_sa_messages,
                                                 &Play::disturb_peer_messages,
                                                 &Play::spoil_tables,
                                                 &Play::move_ip,
                                                 &Play::move_name,
                                                 &Play::move_ip_and_ping,
                                                 &Play::toggle_daemon,
                                                 &Play::slow_down_events,
                                                 &Play::flush,
                                                 &Play::reload};

  Setting setting_;
  Court court_;
  Clients clients_;
  std::vector<Fault> faults_;
  size_t ip_owner_ = 3;
  size_t name_owner_ = 2;
};

}  // namespace

Ruling run(const Schedule& schedule, std::FILE* trace) try {
  Dice dice(Dice{schedule.seed}.seed());  // Neighbouring seeds would make alike choices.
  Play play(dice, trace);
  Court& court = play.court();
  for (size_t step = 0; step < Schedule::kSteps && !court.objection(); ++step) {
    Dice own(dice.seed());
    if (!schedule.left_out[step]) play.step(own);
  }
  if (!court.objection()) play.end(dice);
  return {court.objection(), court.caseload()};
} catch (const std::exception& error) {
  return {Objection{"exception", error.what()}};
}

Schedule shortened(Schedule schedule) {
  const std::optional<Objection> objection = run(schedule).objection;
  for (bool progress = objection.has_value(); progress;) {
    progress = false;
    for (size_t step = Schedule::kSteps; step-- > 0;) {
      if (schedule.left_out[step]) continue;
      schedule.left_out.set(step);
      const std::optional<Objection> other = run(schedule).objection;
      schedule.left_out[step] = other && other->kind == objection->kind;
      progress = progress || schedule.left_out[step];
    }
  }
  return schedule;
}

}  // namespace acmd::sim
