// Asks the SM's LID, or a port that the option names, for one partition's map. It has no timer.
#pragma once

#include <functional>
#include <optional>

#include "interfaces/map_link.h"
#include "port/port.h"

namespace acmd {

class PublisherFinder {
 public:
  struct Found {
    // The earliest moment, by this host's clock, at which the publisher's can have read `uptime`.
    TimePoint local_time(Duration uptime) const;

    map::Offer offer;
    Lid lid;
    TimePoint made;  // The earliest that the offer can have been.
    TimePoint turn;  // When to fetch.
  };

  enum class Outcome : uint8_t { unasked, offer, nothing, withdrawn, refused, silent };

  // Between two looks where there is no publisher. One that has answered is asked again sooner at first.
  static constexpr Duration kInterval = 1min;

  // `on_done` is called at the end of each look.
  PublisherFinder(Environment& env, Port& port, PKey pkey, std::function<void()> on_done);

  // Null where there is no offer from the present SM's publisher.
  const Found* found() const { return found_ && !new_sm() ? &*found_ : nullptr; }
  Outcome outcome() const { return outcome_; }
  // Whether a look is likely to be answered by a publisher, and so worth waiting for.
  bool expected() const { return expected_; }
  void expect() { expected_ = true; }
  bool looking() const { return bool{ticket_}; }
  // Whether the SM has moved since the last look.
  bool new_sm() const { return outcome_ != Outcome::unasked && sm_lid_ != port_.info().sm_lid; }
  bool may_look() const;

  // It fills in the query's partition and asker.
  void look(const map::Query& query);
  // The offer has led to a map.
  void confirm() { backoff_.reset(); }

 private:
  void ask_for_path(Guid publisher);
  void send(OfferRequest request);
  void take(const std::optional<OfferReply>& reply, const OfferRequest& request, TimePoint sent);
  void finish(Outcome outcome);

  Environment& env_;
  Port& port_;
  MapLink& link_;
  PKey pkey_;
  std::function<void()> on_done_;
  map::Query query_;
  std::optional<Found> found_;
  Outcome outcome_ = Outcome::unasked;
  bool expected_;
  bool ever_answered_ = false;
  size_t named_ = 0;                   // Which of the option's publishers is asked.
  std::optional<OfferRequest> route_;  // To that one, for as long as it answers.
  Lid sm_lid_;
  TimePoint looked_ = TimePoint::min();
  TimePoint not_before_ = TimePoint::min();
  Backoff backoff_{2s, 2 * kInterval};
  Ticket ticket_;
};

}  // namespace acmd
