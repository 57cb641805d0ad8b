// Gives a filter the publisher's hints, which make up for the announcements from before its start. It
// overhears all later ones itself, so after two fetches this has no more to do.
#pragma once

#include <functional>
#include <vector>

#include "arp/filter.h"
#include "base/log.h"
#include "base/result.h"
#include "base/ticket.h"

namespace acmd::arp {

class HintFeed {
 public:
  // The publisher's file lags by up to this, so the first fetch can lack the latest hosts.
  static constexpr Duration kPublisherInterval = 10s;

  using Done = std::function<void(Result<std::vector<uint8_t>>)>;
  // Gives the file, never from within. With an empty ticket, there is no publisher to ask yet.
  using Fetch = std::function<Ticket(Done)>;

  // `on_hints` is called once a file's hints are all in the filter.
  HintFeed(Scheduler& scheduler, Log& log, Filter& filter, PKey partition, Fetch fetch,
           std::function<void()> on_hints);

  // Each time that the interface has come up, since it has overheard nothing meanwhile.
  void start();

 private:
  void fetch();
  void take(const Result<std::vector<uint8_t>>& file);
  void offer_some();

  Scheduler& scheduler_;
  Log& log_;
  Filter& filter_;
  PKey partition_;
  Fetch fetch_;
  std::function<void()> on_hints_;
  bool first_ = true;
  Backoff retry_{2s, 1h};
  std::vector<uint8_t> records_;
  size_t offered_ = 0;
  Ticket ticket_;
  Timer fetch_timer_{scheduler_, [this] { fetch(); }};
  Timer offer_timer_{scheduler_, [this] { offer_some(); }};
};

}  // namespace acmd::arp
