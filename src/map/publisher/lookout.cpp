#include "map/publisher/lookout.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

constexpr unsigned kLooksToFindSlsRandom = 2;
constexpr unsigned kLooksToFindSlsSteady = 16;

bool differ_in_sls_alone(const Reading& one, const Reading& other) {
  const auto alike = [](Reading::Path path, const Reading::Path& next) {
    path.traits.sl = next.traits.sl;
    return path == next;
  };
  return one != other && one.id == other.id && std::ranges::equal(one.paths, other.paths, alike);
}

}  // namespace

template <class T, class Next>
Reader::Done<T> Lookout::then(Next next) {
  return [this, next](Result<T> result) {
    if (!result) return std::exchange(done_, {})(tl::unexpected(result.error()));
    next(std::move(*result));
  };
}

void Lookout::look(Plan plan, Reader::Done<Sight> done) {
  plan_ = std::move(plan);
  done_ = std::move(done);
  sight_ = {};
  reader_.sm(then<std::optional<SmRecord>>([this](std::optional<SmRecord> sm) {
    sight_.sm = sm;
    reader_.features(then<SaFeatures>([this](SaFeatures features) {
      sight_.features = features;
      read_own_rows();
    }));
  }));
}

void Lookout::read_own_rows() {
  const size_t next = sight_.own_rows.size();
  if (next == plan_.own_rows.size()) return needs_close_look() ? read_other_rows() : finish();
  reader_.line(plan_.own_rows[next], {}, then<Reading>([this](Reading row) {
                 sight_.own_rows.push_back(std::move(row));
                 read_own_rows();
               }));
}

bool Lookout::needs_close_look() const {
  // The SM acts on the answers to what it sent, so a sweep takes one look more.
  return plan_.closely || sm_was_busy_ || !sight_.sm || !sm_ || sight_.sm->activity != sm_->activity ||
         sight_.sm->guid != sm_->guid || sight_.features != features_ || sight_.own_rows != own_rows_ ||
         scheduler_.now() - last_close_look_ >= kCloseLookInterval;
}

void Lookout::read_other_rows() {
  const size_t next = sight_.other_rows.size();
  if (next < plan_.other_rows.size()) {
    const auto& [id, fields] = plan_.other_rows[next];
    return reader_.line(id, fields, then<Reading>([this](Reading row) {
                          sight_.other_rows.push_back(std::move(row));
                          read_other_rows();
                        }));
  }
  reader_.topology(then<Topology>([this](Topology topology) {
    last_close_look_ = scheduler_.now();
    switches_ = topology.switches();
    physical_ports_ = topology.physical_ports();
    sight_.topology = std::move(topology);
    finish();
  }));
}

void Lookout::finish() {
  judge_activity();
  judge_sls();
  sm_ = sight_.sm;
  features_ = sight_.features;
  own_rows_ = sight_.own_rows;
  std::exchange(done_, {})(std::move(sight_));
}

// OpenSM's periodic check takes a packet for each switch, and a sweep at least one for each physical port.
void Lookout::judge_activity() {
  if (!sm_ || !sight_.sm) return;
  const uint32_t packets = sight_.sm->activity - sm_->activity;
  sight_.new_sm = sight_.sm->guid != sm_->guid || packets > INT32_MAX;
  sm_was_busy_ = sight_.sm_busy = packets > 2 * switches_;
  sweep_packets_ = sight_.sm_busy ? sweep_packets_ + packets : 0;
  sight_.swept = sight_.sm_busy && sweep_packets_ >= physical_ports_;
  if (sight_.swept) sweep_packets_ = 0;
}

void Lookout::judge_sls() {
  bool shuffled = false;
  for (size_t i = 0; i < std::min(own_rows_.size(), sight_.own_rows.size()); ++i) {
    shuffled = shuffled || differ_in_sls_alone(own_rows_[i], sight_.own_rows[i]);
  }
  // An SM that is at work has a reason to change them.
  const bool contrary = random_sls_ ? !shuffled : shuffled && !sight_.sm_busy;
  looks_to_the_contrary_ = contrary ? looks_to_the_contrary_ + 1 : 0;
  if (looks_to_the_contrary_ == (random_sls_ ? kLooksToFindSlsSteady : kLooksToFindSlsRandom)) {
    random_sls_ = !random_sls_;
    looks_to_the_contrary_ = 0;
  }
  sight_.random_sls = random_sls_;
}

}  // namespace acmd::publisher
