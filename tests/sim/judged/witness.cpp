#include "tests/sim/judged/witness.h"

#include "ib/sa_records.h"

namespace acmd::sim {
namespace {

// No request or reply is on its way for longer.
constexpr Duration kLongestExchange = 15s;
// An SA that has not been asked for so long may be as slow or quick as any.
constexpr Duration kRoundTripMemory = 5min;

}  // namespace

Witness::Witness(const History& history, Host& host, size_t number)
    : history_(history),
      port_(host.port()),
      number_(number),
      seen_(port_.info),
      seen_at_(history.now()),
      started_(history.now()),
      emptied_(history.now()),
      horizon_(history.now()) {
  port_.tap_sa_requests = [this](Bytes message) { on_sa_request(SaMessage::parse(message).value()); };
  port_.tap_from_sa = [this](Bytes message) { on_sa_message(SaMessage::parse(message).value()); };
  port_.tap_from_peers = [this](const Datagram& datagram) { on_datagram(datagram); };
  if (!host.config.options.addr_fallback.neighbour) return;
  neighbour_events_ = host.kernel.follow_neighbours([this](const Neighbour* entry) {
    if (entry != nullptr && entry->valid()) evidence.of_address.raise(entry->address, entry->confirmed);
  });
}

Witness::~Witness() {
  port_.tap_sa_requests = nullptr;
  port_.tap_from_sa = nullptr;
  port_.tap_from_peers = nullptr;
}

void Witness::see(PortEvent event, TimePoint raised) {
  const PortInfo& info = port_.info;
  if (event == PortEvent::reregister) {
    horizon_ = std::max(horizon_, raised);
    new_sm_ = raised;
    open_.clear();
  }
  if (info.active() && (event == PortEvent::was_down || !seen_.active() || seen_.gid != info.gid)) {
    open_.clear();
    horizon_ = std::max(horizon_, history_.unbroken_since([&](const Moment& moment) {
      const PortInfo& then = moment.node(number_).port.info;
      return then.active() && then.gid == info.gid;
    }));
  }
  if (info.sm_lid != seen_.sm_lid) open_.clear();
  last_round_trip_ = {};
  seen_ = info;
  seen_at_ = history_.now();
}

void Witness::see_flush() {
  horizon_ = emptied_ = history_.now();
  evidence = {};
}

bool Witness::may_be_answered(const Try& open) const {
  return history_.now() - open.sent <= kLongestExchange;
}

size_t Witness::open_tries() const {
  return static_cast<size_t>(
      std::ranges::count_if(open_, [this](const Try& open) { return may_be_answered(open); }));
}

bool Witness::is_asking_for(Gid gid, Lid lid) const {
  return std::ranges::any_of(open_, [&](const Try& open) {
    return open.query && (open.query->dgid ? open.query->dgid == gid : open.query->dlid == lid) &&
           may_be_answered(open);
  });
}

bool Witness::left_waiting(Duration duration) const {
  const TimePoint then = history_.now() - duration;
  return turned_away_ || (owed_since_ && *owed_since_ <= then) ||
         std::ranges::any_of(open_,
                             [&](const Try& open) { return open.sent <= then && may_be_answered(open); });
}

void Witness::on_sa_request(const SaMessage& message) {
  if (on_traffic) on_traffic(message);
  const SaHeader& header = message.header;
  open_.erase(open_.begin(),
              std::ranges::find_if(open_, [this](const Try& open) { return may_be_answered(open); }));
  Try& open = open_.emplace_back(static_cast<uint32_t>(header.transaction), history_.now());
  if (header.attribute == SaAttribute::path_record && header.method == SaMethod::get)
    open.query = PathQuery::of(PathRecord::load(message.payload), header.mask);
  if (!owed_since_ && header.method != SaMethod::get_table) owed_since_ = history_.now();
}

void Witness::on_sa_message(const SaMessage& message) {
  if (on_traffic) on_traffic(message);
  const SaHeader& header = message.header;
  if (header.method == SaMethod::report) return on_report(GidNotice::parse(message.payload).value().gid);
  if (header.status == SaStatus::attribute_unsupported || header.status == SaStatus::busy) {
    turned_away_ = true;
    std::erase_if(open_, [&](const Try& open) {
      return open.transaction == static_cast<uint32_t>(header.transaction);
    });
    return;
  }
  const Duration pause = history_.now() - std::exchange(last_answer_, history_.now());
  if (pause > kRoundTripMemory) last_round_trip_ = {};
  if (header.attribute == SaAttribute::path_record) last_path_answer_ = history_.now();
  // The echo of an earlier reply is no sign of life, and nor is the old SM's last word.
  const auto found = std::ranges::find(open_, static_cast<uint32_t>(header.transaction), &Try::transaction);
  if (found == open_.end()) return;
  const Try answered = *found;
  open_.erase(found);
  if (before_answer) before_answer();
  const Duration round_trip = history_.now() - answered.sent;
  round_trip_seen_ = std::max(round_trip, pause < kQuickSa ? round_trip_seen_ : round_trip_seen_ * 3 / 4);
  if (round_trip > 2 * std::max(kQuickSa, std::exchange(last_round_trip_, round_trip)) && on_surprise)
    on_surprise(round_trip);
  owed_since_.reset();
  turned_away_ = false;

  if (answered.query) on_path(answered, message);
  if (header.attribute == SaAttribute::class_port_info && header.status == SaStatus::ok)
    on_features(answered, SaFeatures::load(message.payload).qos);
}

void Witness::on_report(Gid gid) {
  if (on_trap) on_trap();
  const auto there = [gid](const Moment& moment) {
    const Node* const node = moment.with_gid(gid);
    return node != nullptr && node->port.info.active();
  };
  const bool there_now = there(history_.present());
  evidence.reported.raise(
      gid, history_.unbroken_since([&](const Moment& moment) { return there(moment) == there_now; }));
}

void Witness::on_path(const Try& answered, const SaMessage& message) {
  const PathQuery& query = *answered.query;
  const bool found = message.header.status == SaStatus::ok;
  const Gid gid = found ? PathRecord::load(message.payload).dgid : query.dgid;
  if (!gid || (!found && (query.dlid || message.header.status != SaStatus::no_records))) return;
  // "No path" to a question with bounds says nothing of the port.
  const PathConstraints& wish = query.constraints;
  if (found || (!wish.mtu && !wish.rate && !wish.sl && !wish.tclass.value_or(0)))
    evidence.of_place.raise({gid, query.pkey.full().value}, answered.sent);

  std::vector<SaWord>& words = evidence.of_path[gid];
  const auto same = std::ranges::find_if(words, [&](const SaWord& word) {
    return word.pkey.same_partition(query.pkey) && word.constraints == wish;
  });
  if (same == words.end()) return words.push_back({query.pkey, wish, answered.sent});
  same->sent = std::max(same->sent, answered.sent);
}

void Witness::on_features(const Try& answered, bool qos) {
  if (answered.sent < qos_asked_) return;
  qos_asked_ = answered.sent;
  if (std::exchange(qos_, qos) == !qos && history_.present().qos.has_value() == qos) {
    qos_horizon_ = std::min(answered.sent, history_.unbroken_since([qos](const Moment& moment) {
      return moment.qos.has_value() == qos;
    }));
  }
}

void Witness::on_datagram(const Datagram& datagram) {
  const PeerSender& sender = datagram.sender;
  if (sender.gid == port_.info.gid) return;
  evidence.of_place.raise({sender.gid, datagram.pkey.full().value}, datagram.sent);

  const PeerMessage message = PeerMessage::parse(datagram.bytes).value();
  const bool is_request = message.kind == PeerMessage::Kind::request;
  if (is_request) evidence.of_address.raise(message.source, datagram.sent);
  overheard_.push_back({is_request ? message.source : Address{}, sender, datagram.sent, history_.now()});
}

}  // namespace acmd::sim
