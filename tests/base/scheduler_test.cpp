#include "base/scheduler.h"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/log.h"

namespace acmd {
namespace {

TEST(Scheduler, RunsTimersByDeadlineAndThenInTheOrderOfTheirStart) {
  Scheduler scheduler{1};
  std::string order;
  Timer a{scheduler, [&] { order += 'a'; }};
  Timer b{scheduler, [&] { order += 'b'; }};
  Timer c{scheduler, [&] { order += 'c'; }};
  a.start(2s);
  c.start(1s);
  b.start(1s);
  scheduler.advance(1s);
  EXPECT_EQ(order, "cb");
  scheduler.advance(1h);
  EXPECT_EQ(order, "cba");
  EXPECT_FALSE(scheduler.next_deadline());
}

TEST(Scheduler, ShowsAnActionItsOwnMomentAndNeverGoesBack) {
  Scheduler scheduler{1};
  const TimePoint start = scheduler.now();
  Duration seen{};
  Timer timer{scheduler, [&] { seen = scheduler.now() - start; }};
  timer.start(3s);
  scheduler.advance(10s);
  EXPECT_EQ(seen, 3s);
  timer.start(1s);
  scheduler.set_now(start + 20s);
  EXPECT_TRUE(scheduler.run_next(scheduler.now()));
  EXPECT_EQ(seen, 20s);
}

TEST(Timer, StartReplacesADeadlineAndStartWithinKeepsASoonerOne) {
  Scheduler scheduler{1};
  Timer timer{scheduler, [] {}};
  timer.start(1s);
  timer.start(5s);
  timer.start_within(9s);
  EXPECT_EQ(scheduler.next_deadline(), scheduler.now() + 5s);
  timer.start_within(2s);
  EXPECT_EQ(scheduler.next_deadline(), scheduler.now() + 2s);
  EXPECT_EQ(scheduler.running_timers(), 1U);
}

TEST(Timer, MayBeDestroyedByItsAction) {
  Scheduler scheduler{1};
  std::string seen;
  std::unique_ptr<Timer> timer;
  timer = std::make_unique<Timer>(scheduler, [&, text = std::string(100, 'x')] {
    timer->start(1s);
    timer.reset();
    seen = text;
  });
  timer->start({});
  scheduler.advance({});
  EXPECT_EQ(seen.size(), 100U);
  EXPECT_EQ(scheduler.running_timers(), 0U);
}

TEST(Scheduler, ChanceFollowsFromTheSeed) {
  EXPECT_EQ(Scheduler{7}.random(), Scheduler{7}.random());
  EXPECT_NE(Scheduler{7}.random(), Scheduler{8}.random());
}

TEST(Scheduler, JitterSpreadsHostsWhoseSeedsAreNeighbours) {
  std::array<int, 10> tenths{};
  for (uint64_t seed = 0; seed < 1000; ++seed) ++tenths.at(Scheduler{seed}.jitter(1s) / 100ms);
  for (const int count : tenths) EXPECT_GT(count, 50);
  EXPECT_EQ(Scheduler{1}.jitter({}), Duration{});
}

TEST(Backoff, DoublesUpToItsLimit) {
  Scheduler scheduler{1};
  Backoff backoff{1s, 8s};
  for (const Duration most : {1s, 2s, 4s, 8s, 8s}) {
    const Duration delay = backoff.next(scheduler);
    EXPECT_GE(delay, most / 2);
    EXPECT_LE(delay, most);
  }
  backoff.reset();
  EXPECT_LE(backoff.next(scheduler), 1s);
}

class LogTest : public testing::Test {
 protected:
  Scheduler scheduler{1};
  std::vector<std::string> lines;
  Log log{scheduler, [this](Severity, std::string_view line) { lines.emplace_back(line); }};
};

TEST_F(LogTest, LimitsEachStatementAndSaysWhatItLeftOut) {
  const auto complain = [&] { log.warning(Topic::daemon, "again"); };
  for (int i = 0; i < Log::kBurst + 7; ++i) complain();
  log.warning(Topic::daemon, "another");
  EXPECT_EQ(lines.size(), Log::kBurst + 1U);
  scheduler.advance(Log::kInterval);
  complain();
  EXPECT_EQ(lines.back(), "again (7 similar lines were left out)");
}

TEST_F(LogTest, WhatMayTellOfAQuestionIsNeverPublic) {
  using Owners = std::vector<std::optional<Requester>>;
  Owners owners;
  log.set_watcher(
      [&](const LogSubject& subject, Severity, std::string_view) { owners.push_back(subject.owner); });
  log.warning(Topic::fabric, "public");
  log.verbose(Topic::fabric, "detail");
  log.warning(Topic::failure, "somebody's");
  log.verbose({Topic::miss, Requester::user(7)}, "a user's");
  EXPECT_EQ(owners, (Owners{std::nullopt, Requester::daemon(), Requester::daemon(), Requester::user(7)}));
}

TEST_F(LogTest, TheLevelChoosesLinesButTheWatcherGetsVerboseOnesAnyway) {
  std::vector<std::string> watched;
  log.set_watcher([&](const LogSubject&, Severity, std::string_view line) { watched.emplace_back(line); });
  for (const int level : {0, 1, 2}) {
    log.set_level(level);
    log.verbose(Topic::miss, "v{}", level);
    log.debug(Topic::miss, "d{}", level);
  }
  EXPECT_EQ(lines, (std::vector<std::string>{"v1", "v2", "d2"}));
  EXPECT_EQ(watched, (std::vector<std::string>{"v0", "v1", "v2"}));
}

}  // namespace
}  // namespace acmd
