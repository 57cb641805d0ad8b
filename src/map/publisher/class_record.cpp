#include "map/publisher/class_record.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

// A QoS level, or an option of the SM's, can lower both.
bool as_expected(const std::optional<map::Traits>& path, Capacity expected) {
  return path && Capacity::of(Selected<Rate>::from_byte(path->rate).value,
                              Selected<Mtu>::from_byte(path->mtu).value) == expected;
}

}  // namespace

bool ClassRecord::note(std::span<const Sample> samples, Capacity expected, TimePoint now) {
  const Sample& first = samples.front();
  const auto other =
      std::ranges::find_if(samples, [&](const Sample& each) { return each.path != first.path; });
  const bool as_before = std::exchange(asked_, true) && first.path == path_;

  if (other != samples.end()) {
    const bool again = state_ == State::contested || state_ == State::disputed;
    const auto has_other_sl = [](const Sample& one, const Sample& next) {
      return one.path->sl != next.path->sl;
    };
    std::vector<Sample> paths;
    std::ranges::copy_if(samples, std::back_inserter(paths),
                         [](const Sample& each) { return each.path.has_value(); });
    sls_differ_ = sls_differ() || std::ranges::adjacent_find(paths, has_other_sl) != paths.end();
    state_ = again ? State::disputed : State::contested;
    suspects_ = {first, *other};
    path_ = first.path;
    differed_at_ = now;
    return !again;
  }
  if (state_ == State::disputed) {
    if (!as_before) differed_at_ = now;
    path_ = first.path;
    if (now - differed_at_ < kDisputeMemory) return false;
  }
  path_ = first.path;
  if (state_ == State::confirmed && !as_before) {
    // Either the whole class has changed, or these pairs alone.
    state_ = State::open;
    suspects_ = {first};
    return true;
  }
  state_ = as_before || as_expected(path_, expected) ? State::confirmed : State::open;
  if (state_ == State::confirmed) suspects_.clear();
  return false;
}

}  // namespace acmd::publisher
