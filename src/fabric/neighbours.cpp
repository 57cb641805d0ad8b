#include "fabric/neighbours.h"

namespace acmd {

struct Neighbours::Search {
  Search(Neighbours& owner, const Address& wanted, int interface)
      : destination(wanted),
        interface_index(interface),
        deadline(owner.scheduler_.now() + kPatience),
        timer(owner.scheduler_, [this, &owner] { owner.look(*this); }) {}

  Address destination;
  int interface_index;
  TimePoint deadline;
  Callback<std::optional<Gid>> done;
  std::list<Search>::iterator place;
  bool probing = false;
  bool asked_everyone = false;
  Backoff pause{2ms, 200ms};
  Timer timer;
};

Neighbours::Neighbours(Scheduler& scheduler, Log& log, Rtnetlink& kernel)
    : scheduler_(scheduler), log_(log), kernel_(kernel) {}

Neighbours::~Neighbours() = default;

Ticket Neighbours::find(const Address& destination, int interface_index,
                        std::function<void(std::optional<Gid>)> done) {
  Search& search = searches_.emplace_back(*this, destination, interface_index);
  search.place = std::prev(searches_.end());
  search.timer.start({});
  return search.done.bind(std::move(done));
}

void Neighbours::look(Search& search) {
  if (!search.done.wanted() || !search.destination.is_ip()) return finish(search, std::nullopt);
  if (!search.probing && !kernel_.is_on_link(search.destination, search.interface_index)) {
    return finish(search, std::nullopt);
  }

  const Neighbour entry = kernel_.neighbour(search.destination, search.interface_index);
  if (entry.state == Neighbour::State::fresh) return finish(search, entry.gid);
  const bool missing = entry.state == Neighbour::State::missing;
  if (scheduler_.now() >= search.deadline || (missing && search.asked_everyone))
    return finish(search, std::nullopt);

  if (!search.probing) {
    if (probing_ >= kMaxProbes) {
      log_.warning(Topic::failure, "not probing for {}: {} probes are out already", search.destination,
                   kMaxProbes);
      return finish(search, std::nullopt);
    }
    search.probing = true;
    ++probing_;
  }
  if (entry.state != Neighbour::State::being_probed) {
    if (const auto probed = kernel_.probe(search.destination, search.interface_index, entry.state); !probed) {
      log_.warning(Topic::failure, "{}", probed.error());
      return finish(search, entry.gid);  // The kernel itself would use a stale entry.
    }
    search.asked_everyone |= missing;
    search.pause.reset();
  }
  search.timer.start(search.pause.next(scheduler_));
}

void Neighbours::finish(Search& search, std::optional<Gid> gid) {
  const auto done = search.done;
  if (search.probing) --probing_;
  searches_.erase(search.place);
  done(gid);
}

}  // namespace acmd
