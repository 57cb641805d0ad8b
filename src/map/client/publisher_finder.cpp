#include "map/client/publisher_finder.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

// Two clocks drift apart by no more than one part in so many: NTP slews each by at most 500 ppm.
constexpr int kDriftOneIn = 1000;
// When a job starts on all hosts, the SM's receive queue may overflow.
constexpr unsigned kTriesAtPublisher = 4;

}  // namespace

TimePoint PublisherFinder::Found::local_time(Duration uptime) const {
  const Duration later = uptime - offer.uptime;
  return made + later - std::chrono::abs(later) / kDriftOneIn;
}

PublisherFinder::PublisherFinder(Environment& env, Port& port, PKey pkey, std::function<void()> on_done)
    : env_(env),
      port_(port),
      link_(*env.map_link),
      pkey_(pkey),
      on_done_(std::move(on_done)),
      expected_(!link_.setting().publishers.empty()) {}

bool PublisherFinder::may_look() const {
  const PortInfo& port = port_.info();
  return !looking() && port.active() && port.sm_lid && port.pkey_index(kDefaultPKey) &&
         (env_.now() >= not_before_ || new_sm() || port_.trust().horizon().hides(looked_));
}

void PublisherFinder::look(const map::Query& query) {
  const PortInfo& port = port_.info();
  if (new_sm()) {
    found_.reset();
    backoff_.reset();
  }
  if (new_sm() || port_.trust().horizon().hides(looked_)) route_.reset();
  sm_lid_ = port.sm_lid;
  looked_ = env_.now();
  query_ = query;
  query_.partition = pkey_.full();
  query_.asker = port.gid.guid;
  const std::vector<Guid>& named = link_.setting().publishers;
  if (!named.empty()) return route_ ? send(*route_) : ask_for_path(named[named_]);
  send({.lid = port.sm_lid,
        .gid = port.grh_required ? Gid{port.gid.prefix, kSaWellKnownGuid} : Gid{},
        .sl = port.sm_sl});
}

void PublisherFinder::ask_for_path(Guid publisher) {
  const PathQuery query{.sgid = port_.info().gid,
                        .dgid = {port_.info().gid.prefix, publisher},
                        .pkey = kDefaultPKey,
                        .path_count = 1};
  SaRequest request{SaMethod::get, SaAttribute::path_record, query.mask(),
                    std::vector<uint8_t>(PathRecord::kSize)};
  query.record().store(request.record);
  ticket_ = port_.sa().send(std::move(request), [this, publisher](const SaReply& reply) {
    const PathRecord path =
        reply.message && reply.ok() ? PathRecord::load(reply.message->payload) : PathRecord{};
    if (path.dgid.guid != publisher || !path.dlid.is_unicast()) return finish(Outcome::silent);
    // The GRH keeps a port that has since got that LID from answering.
    send(route_.emplace(OfferRequest{.lid = path.dlid, .gid = path.dgid, .sl = path.sl}));
  });
}

void PublisherFinder::send(OfferRequest request) {
  request.pkey_index = port_.info().pkey_index(kDefaultPKey).value_or(0);
  request.tries = expected_ ? kTriesAtPublisher : 1;
  request.query = query_.encode();
  ticket_ = link_.ask_for_offer(port_.info().id, request,
                                [this, request, sent = env_.now()](const std::optional<OfferReply>& reply) {
                                  take(reply, request, sent);
                                });
}

void PublisherFinder::take(const std::optional<OfferReply>& reply, const OfferRequest& request,
                           TimePoint sent) {
  // The kernel matches a reply by its transaction ID alone, which any port may guess.
  if (!reply || reply->sender != request.lid) return finish(Outcome::silent);
  std::optional<map::Offer> offer = reply->data ? map::Offer::parse(*reply->data) : std::nullopt;
  if (!offer || (route_ && offer->kind == map::Offer::Kind::map && offer->publisher != request.gid.guid))
    return finish(Outcome::refused);
  if (offer->kind != map::Offer::Kind::map)
    return finish(offer->kind == map::Offer::Kind::withdrawn ? Outcome::withdrawn : Outcome::nothing);
  port_.saw({{{port_.info().gid.prefix, offer->publisher}, request.lid, kDefaultPKey}, sent});
  const TimePoint turn = env_.now() + offer->turn;
  // A slow reply says less of the publisher's clock than a quick one from a while ago.
  const bool same_clock = found_ && found_->offer.key == offer->key;
  const TimePoint made = same_clock ? std::clamp(found_->local_time(offer->uptime), sent, env_.now()) : sent;
  found_ = Found{std::move(*offer), request.lid, made, turn};
  finish(Outcome::offer);
}

void PublisherFinder::finish(Outcome outcome) {
  ticket_.reset();
  outcome_ = outcome;
  // A publisher that is only busy may still serve.
  if (outcome != Outcome::offer && outcome != Outcome::silent) found_.reset();
  expected_ = outcome != Outcome::refused && outcome != Outcome::silent;
  ever_answered_ = ever_answered_ || expected_;
  const std::vector<Guid>& named = link_.setting().publishers;
  if (!expected_ && !named.empty()) {
    route_.reset();
    named_ = (named_ + 1) % named.size();
  }
  const bool soon = ever_answered_ || named.size() > 1;
  not_before_ = env_.now() + (soon ? std::min(backoff_.next(env_.scheduler), kInterval) : kInterval);
  on_done_();
}

}  // namespace acmd
