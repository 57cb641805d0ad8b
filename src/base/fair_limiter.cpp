#include "base/fair_limiter.h"

#include <utility>

namespace acmd {

FairLimiter::Turn::Turn(FairLimiter& limiter, Requester requester, std::function<void()> begin)
    : limiter_(limiter),
      requester_(requester),
      begin_(std::move(begin)),
      queued_(limiter.queue_.push(requester, this)) {
  limiter_.wake();
}

FairLimiter::Turn::~Turn() {
  if (queued_) {
    limiter_.queue_.erase(*queued_);
    return;
  }
  --limiter_.running_;
  if (--limiter_.running_for_[requester_] == 0) limiter_.running_for_.erase(requester_);
  limiter_.wake();
}

void FairLimiter::Turn::move_to(Requester requester) {
  if (!queued_) return;
  limiter_.queue_.erase(*queued_);
  requester_ = requester;
  queued_ = limiter_.queue_.push(requester, this);
  limiter_.wake();
}

void FairLimiter::wake() {
  if (!queue_.empty()) timer_.request();
}

void FairLimiter::admit() {
  const auto has_room = [this](Requester requester) {
    const auto running = running_for_.find(requester);
    return running == running_for_.end() || running->second < limits_().per_requester;
  };
  for (size_t begun = 0; running_ < limits_().total; ++begun) {
    // Turns that end at once must not keep the thread.
    if (begun == limits_().total) return wake();
    Turn* const turn = queue_.pop_if(has_room).value_or(nullptr);
    if (turn == nullptr) return;
    turn->queued_.reset();
    ++running_;
    ++running_for_[turn->requester_];
    std::exchange(turn->begin_, {})();
  }
}

}  // namespace acmd
