#include "port/port.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

// However large the fabric, all its hosts together then start about 2,000 exchanges a second.
constexpr Duration kSpreadPerPort = 500us;

// With nothing saved, the features are asked for only once they are this old, or in doubt.
constexpr Duration kOldFeatures = 10min;

PortInfo as_down(PortInfo info) {
  info.state = PortState::down;
  return info;
}

SaSettings sa_settings(const ResolveOptions& options) {
  return {.timeout = options.timeout, .retries = options.retries, .depth = options.sa_depth};
}

}  // namespace

Port::Port(Environment& env, Fabric& fabric, const PortInfo& info)
    : env_(env),
      fabric_(fabric),
      open_timer_(env.scheduler,
                  [this] {
                    open_link();
                    if (!link_ || !this->info().active()) return;
                    sa_.set_port(this->info(), PortEvent::reregister);
                    rejoin();
                  }),
      sa_(env.scheduler, env.log, *this, as_down(info), sa_settings(env.options),
          {.on_report = [this](Bytes notice) { on_report(notice); },
           .on_error =
               [this] {
                 features_.keep_asking();
                 outage_.on_silence();
               },
           .on_recovery = [this] { memberships_.on_sa_recovery(); }}),
      outage_(env.scheduler, sa_),
      features_(env.scheduler, env.log, sa_,
                {.on_qos =
                     [this](TimePoint as_of, bool first) {
                       trust_.note(observed::Qos{as_of, first});
                     },
                 .on_silence = [this] { outage_.on_silence(); }}),
      traps_(env.scheduler, env.log, *this, sa_),
      memberships_(env.scheduler, env.log, sa_),
      trust_(sa_.port(), env.path_term),
      prober_(env.scheduler, sa_.port(), trust_) {
  apply_options();
  if (!info.active()) env.log.info(Topic::fabric, "{}: the port is {}", info.id, name_of(info.state));
}

void Port::apply_options() {
  sa_.configure(sa_settings(env_.options));
  traps_.want(env_.options.sa_traps);
}

void Port::open_link() {
  auto link =
      fabric_.open_sa_link(info().id, [this](Bytes message, Lid from) { sa_.receive(message, from); });
  auto probes =
      link ? fabric_.open_probe_link(info().id, [this](uint32_t id, Lid from) { prober_.receive(id, from); })
           : nullptr;
  if (!probes) {
    env_.log.warning(Topic::fabric, "{}: cannot probe destinations, so the SA is asked instead: {}",
                     info().id, probes.error());
  }
  if (link) {
    link_ = std::move(*link);
    if (probes) prober_.set_link(std::move(*probes));
    error_.clear();
    return open_timer_.stop();
  }
  if (std::exchange(error_, link.error()) != link.error()) {
    env_.log.error(Topic::fabric, "{}: cannot reach the SA: {}", info().id, error_);
  }
  open_timer_.start(open_backoff_.next(env_.scheduler));
}

void Port::disconnect() {
  link_.reset();
  prober_.set_link(nullptr);
}

void Port::send(const PortInfo& port, Bytes message, Duration timeout) {
  if (link_) link_->send(port, message, timeout);
}

PortChange Port::update(const PortInfo& info, PortEvent event) {
  const PortInfo before = this->info();
  PortChange change;
  change.went_down = before.active() && !info.active();
  change.came_up = info.active() && (!before.active() || event == PortEvent::was_down);
  change.new_sm =
      change.came_up || (info.active() && (event == PortEvent::reregister || info.lid != before.lid ||
                                           info.gid != before.gid || info.lmc != before.lmc));
  // With another LID alone it may be the same SM. Joining again is harmless, and ports that moved will say
  // so.
  change.rejoin = change.new_sm || (info.active() && info.sm_lid != before.sm_lid);

  if (info.active() && !link_) {
    open_link();
    change.rejoin = change.rejoin || link_;
  }
  if (change.new_sm) {
    const bool same_port = !change.came_up && info.lid == before.lid && info.gid == before.gid;
    trust_.note(observed::Change{same_port ? Reason::new_sm : Reason::port_changed, env_.now()});
  }
  sa_.set_port(info, event);
  info_as_of_ = env_.now();
  saw_lid(info.lid);
  saw_lid(info.sm_lid);
  if (change.went_down) {
    features_.suspend();
    traps_.suspend();
    memberships_.suspend();
  }
  log_change(before, change);
  return change;
}

void Port::log_change(const PortInfo& before, const PortChange& change) {
  Log& log = env_.log;
  const PortInfo& port = info();
  if (change.went_down) {
    log.warning(Topic::fabric, "{}: the port is {}", port.id, name_of(port.state));
  } else if (change.came_up) {
    log.info(Topic::fabric, "{}: the port is active: GID {}, LID {}, {}, MTU {}, SM at LID {}", port.id,
             port.gid, port.lid, port.rate, port.mtu, port.sm_lid);
  } else if (port.active() && (port.lid != before.lid || port.gid != before.gid)) {
    log.info(Topic::fabric, "{}: the port now has GID {} and LID {}", port.id, port.gid, port.lid);
  } else if (change.new_sm) {
    log.info(Topic::fabric, "{}: the SM at LID {} has taken over; paths will be confirmed before use",
             port.id, port.sm_lid);
  } else if (port.active() && port.sm_lid != before.sm_lid) {
    log.info(Topic::fabric, "{}: the SM is now at LID {}", port.id, port.sm_lid);
  }
}

void Port::rejoin() {
  features_.start_over(spread());
  traps_.start_over(spread());
  memberships_.rejoin(spread());
}

void Port::saw_lid(Lid lid) {
  if (lid.is_unicast()) highest_lid_ = std::max(highest_lid_, lid);
}

void Port::saw(const observed::Presence& presence) {
  saw_lid(presence.place.lid);
  trust_.note(presence);
}

void Port::renew_features(bool pressing) {
  const Lease& lease = env_.options.route_refresh;
  if (features_.verdict(lease) == Verdict::serve || features_.renewing()) return;
  // The last one is for a path.
  if (savings_.spend(1, /*keep=*/1) || (pressing && features_.verdict(kOldFeatures) == Verdict::confirm))
    features_.renew(pressing ? Duration{} : renewal_time(lease.value_or(Duration{})) / 4);
}

bool Port::take_sl_check() {
  if (env_.now() < next_sl_check_) return false;
  next_sl_check_ = env_.now() + sa_.timeout();
  return true;
}

void Port::on_report(Bytes bytes) {
  const std::optional<GidNotice> notice = GidNotice::parse(bytes);
  if (!notice) return;
  env_.log.verbose(Topic::fabric, "{}: the SA reports that {} has {}", info().id, notice->gid,
                   notice->trap == GidTrap::went ? "gone" : "come");
  trust_.note(observed::Change{Reason::trap, env_.now(), notice->gid});
  if (notice->trap == GidTrap::came) trust_.note(observed::Arrival{env_.now()});
}

Duration Port::spread() const { return kSpreadPerPort * static_cast<Duration::rep>(fabric_size()); }

PortView Port::view() const {
  return {.info = info(),
          .error = error_,
          .sa_health = sa_.health(),
          .sa_health_for = env_.now() - sa_.health_since(),
          .sa_features = features_.last(),
          .subscription = traps_.state(),
          .sa_window = sa_.window(),
          .sa_in_flight = sa_.in_flight(),
          .sa_queued = sa_.queued(),
          .sa_stats = sa_.stats(),
          .probes = prober_.counts(),
          .ignored_probes = trust_.ignored_probes()};
}

}  // namespace acmd
