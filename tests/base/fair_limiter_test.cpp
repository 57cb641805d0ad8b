#include "base/fair_limiter.h"

#include <gtest/gtest.h>

#include <string>

namespace acmd {
namespace {

struct FairLimiterTest : testing::Test {
  void queue(char name, uint32_t user) {
    turns.try_emplace(name, limiter, Requester::user(user), [this, name] { begun += name; });
  }
  const std::string& run(Duration duration = {}) {
    scheduler.advance(duration);
    return begun;
  }

  Scheduler scheduler{1};
  FairLimiter::Limits limits{.total = 1};
  FairLimiter limiter{scheduler, [this] { return limits; }};
  std::map<char, FairLimiter::Turn> turns;
  std::string begun;
};

TEST_F(FairLimiterTest, AFloodDelaysOnlyItsSender) {
  for (const char name : {'a', 'b', 'c', 'd'}) queue(name, 1);
  queue('x', 2);
  EXPECT_EQ(run(), "a");
  turns.at('d').move_to(Requester::user(3));
  turns.erase('b');
  while (!turns.empty()) {
    turns.erase(begun.back());
    run();
  }
  EXPECT_EQ(begun, "axdc");
}

TEST_F(FairLimiterTest, OneRequesterCannotTakeEveryPlace) {
  limits = {.total = 3, .per_requester = 2};
  for (const char name : {'a', 'b', 'c'}) queue(name, 1);
  EXPECT_EQ(run(), "ab");
  queue('x', 2);
  queue('y', 2);
  EXPECT_EQ(run(), "abx");
}

TEST_F(FairLimiterTest, NothingBeginsWhileItIsClosedOrPaused) {
  limits.total = 0;
  queue('a', 1);
  EXPECT_EQ(run(1s), "");
  limits.total = 1;
  limiter.wake();
  limiter.pause(2ms);
  EXPECT_EQ(run(1ms), "");
  EXPECT_EQ(run(1ms), "a");
}

}  // namespace
}  // namespace acmd
