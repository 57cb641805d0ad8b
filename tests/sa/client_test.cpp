// The SA client and the session, over a link that the test works by hand.
#include "sa/client.h"

#include <gtest/gtest.h>

#include <deque>

#include "port/sa_features.h"
#include "port/traps.h"

namespace acmd {
namespace {

constexpr Lid kSm{1};

struct RecordingLink : SaLink {
  struct Sent {
    SaHeader header;
    std::vector<uint8_t> payload;
    Lid to;
    Duration timeout;
    TimePoint when;
    bool answered = false;
  };

  explicit RecordingLink(Scheduler& clock) : scheduler(clock) {}

  void send(const PortInfo& port, Bytes bytes, Duration timeout) override {
    const SaMessage message = SaMessage::parse(bytes).value_or(SaMessage{});
    sent.push_back({message.header,
                    {message.payload.begin(), message.payload.end()},
                    port.sm_lid,
                    timeout,
                    scheduler.now()});
    const auto holds_slot = [&](const Sent& one) {
      return !one.answered && one.when + one.timeout > scheduler.now();
    };
    most_slots = std::max(most_slots, std::count_if(sent.end() - std::min<ptrdiff_t>(std::ssize(sent), 3000),
                                                    sent.end(), holds_slot));
  }
  bool accept_reports() override { return reports_free; }

  Scheduler& scheduler;
  std::vector<Sent> sent;
  ptrdiff_t most_slots = 0;
  bool reports_free = true;
};

class SaTest : public testing::Test {
 protected:
  struct Call {
    int replies = 0;
    bool answered = false;
    bool lost_try = false;
    TimePoint sent;
    Ticket ticket;
  };

  // The mask tells requests apart.
  Call& send(SaRequest request = {}) {
    request.method = SaMethod::get;
    request.attribute = SaAttribute::path_record;
    request.record.resize(PathRecord::kSize);
    Call& call = calls.emplace_back();
    call.ticket = client.send(std::move(request), [&call](const SaReply& reply) {
      ++call.replies;
      call.answered = reply.message.has_value();
      call.lost_try = reply.lost_try;
      call.sent = reply.sent;
    });
    EXPECT_EQ(call.replies, 0);
    scheduler.advance({});
    return call;
  }

  std::vector<uint8_t> reply_to(size_t index, SaStatus status = SaStatus::ok, Bytes payload = {}) {
    SaHeader header = link.sent.at(index).header;
    header.method = response_to(header.method);
    header.status = status;
    header.transaction |= uint64_t{7} << 32;
    return SaMessage::encode(header, payload);
  }

  void answer(size_t index, SaStatus status = SaStatus::ok, Bytes payload = {}) {
    link.sent.at(index).answered = true;
    client.receive(reply_to(index, status, payload), link.sent.at(index).to);
    scheduler.advance({});
  }
  void answer_last(SaStatus status = SaStatus::ok) { answer(link.sent.size() - 1, status); }

  void await_send() {
    const size_t before = link.sent.size();
    while (link.sent.size() == before) ASSERT_TRUE(scheduler.run_next(TimePoint::max()));
  }

  // Plays an SA that answers each try from `next` on after `latency`, until the client has no request left.
  Duration serve(Duration latency, size_t next = 0) {
    const TimePoint start = scheduler.now();
    while (client.in_flight() + client.queued() > 0) {
      const TimePoint due = next < link.sent.size() ? link.sent[next].when + latency : TimePoint::max();
      if (scheduler.run_next(due)) continue;
      scheduler.set_now(std::max(due, scheduler.now()));
      if (latency < link.sent.at(next).timeout) answer(next);
      ++next;
    }
    return scheduler.now() - start;
  }
  bool all_answered() const { return std::ranges::all_of(calls, &Call::answered); }

  void TearDown() override { EXPECT_LE(link.most_slots, SaLink::kMostOpen); }

  void open_window() {
    for (int i = 0; i < 100; ++i) send();
    for (size_t i = 0; i < 40; ++i) answer(i);
  }

  Scheduler scheduler{1};
  std::vector<std::string> lines;
  Log log{scheduler, [this](Severity, std::string_view line) { lines.emplace_back(line); }};
  RecordingLink link{scheduler};
  PortInfo port{.state = PortState::active, .lid = {9}, .sm_lid = kSm, .subnet_timeout = {18}};
  int problems = 0;
  int recoveries = 0;
  std::deque<Call> calls;
  SaClient client{scheduler, log,
                  link,      port,
                  {},        {.on_error = [this] { ++problems; }, .on_recovery = [this] { ++recoveries; }}};
};

TEST_F(SaTest, AnswersOnceAndThenRests) {
  const Call& call = send();
  answer(0);
  answer(0);
  EXPECT_EQ(call.replies, 1);
  EXPECT_TRUE(call.answered);
  EXPECT_EQ(client.health(), SaHealth::answering);
  EXPECT_EQ(client.stats().drops[SaDrop::unexpected], 1U);
  EXPECT_EQ(scheduler.running_timers(), 0U);
}

TEST_F(SaTest, KeepsTryingForTheTimeThatTheOptionsGive) {
  client.configure({.timeout = 500ms, .retries = 3});
  const Call& call = send();
  scheduler.advance(client.timeout() - 1ms);
  EXPECT_EQ(call.replies, 0);
  scheduler.advance(1ms);
  EXPECT_GE(link.sent.size(), 4U);
  EXPECT_LE(link.sent.size(), 9U);
  EXPECT_GE(link.sent[0].timeout, 500ms + port.subnet_timeout.duration());
  EXPECT_EQ(call.replies, 1);
  EXPECT_FALSE(call.answered);
  EXPECT_EQ(client.health(), SaHealth::silent);
}

TEST_F(SaTest, SaysThatATryWasLost) {
  const Call& call = send();
  await_send();
  answer(1);
  EXPECT_TRUE(call.answered);
  EXPECT_TRUE(call.lost_try);
}

TEST_F(SaTest, TakesOnlyWellFormedRepliesOfTheRightKindFromTheSm) {
  const Call& call = send();
  const auto good = reply_to(0);
  client.receive(good, Lid{2});
  EXPECT_EQ(client.stats().drops[SaDrop::wrong_sender], 1U);
  for (const size_t offset : {1, 3, 15, 17}) {  // Class, method, transaction ID, attribute.
    auto bad = good;
    bad[offset] ^= 4;
    client.receive(bad, kSm);
  }
  client.receive(Bytes{good}.first(100), kSm);
  client.receive(Bytes{good}.first(24), kSm);
  EXPECT_EQ(call.replies, 0);
  client.receive(good, kSm);
  EXPECT_TRUE(call.answered);
}

TEST_F(SaTest, ASetDepthIsAHardLimit) {
  client.configure({.depth = 3});
  open_window();
  EXPECT_EQ(link.sent.size(), 43U);
}

TEST_F(SaTest, TheWindowOpensWithQuickAnswersAndShrinksOnBusy) {
  open_window();
  EXPECT_EQ(client.window(), SaWindow::kLargest);
  answer_last(SaStatus::busy);
  EXPECT_LE(client.window(), SaWindow::kLargest / 2);
}

TEST_F(SaTest, TheWindowShrinksOnTimeOuts) {
  open_window();
  scheduler.advance(4s);
  EXPECT_EQ(client.window(), 1U);
}

TEST_F(SaTest, TheWindowStaysShutWhileAnswersGetSlower) {
  for (size_t i = 0; i < 10; ++i) send();
  Duration latency = 20ms;
  for (size_t i = 0; i < 9; ++i, latency += latency / 5) {
    scheduler.advance(latency);
    answer(i);
    EXPECT_EQ(client.in_flight(), 1U);
  }
}

TEST_F(SaTest, TheWindowOpensWhileLatencyIsSteadyHoweverLong) {
  for (const Duration latency : {Duration{20ms}, Duration{150ms}, Duration{2s}}) {
    scheduler.advance(1min);
    send();
    answer_last();
    const size_t first = link.sent.size();
    for (int i = 0; i < 199; ++i) send();
    EXPECT_LT(serve(latency, first), 40 * latency);
    EXPECT_EQ(link.sent.size() - first, 199U);
  }
  EXPECT_TRUE(all_answered());
}

TEST_F(SaTest, OneOrTwoLostTriesCostLittleAndAreNoOutage) {
  for (const size_t lost : {1, 2}) {
    const size_t first = link.sent.size();
    const Call& call = send();
    // The second repeat comes a round later, since the SA may only be slow.
    EXPECT_LT(serve(1ms, first + lost), (2 * lost - 1) * 260ms);
    EXPECT_TRUE(call.answered);
    EXPECT_EQ(call.sent, link.sent.back().when);
  }
  EXPECT_EQ(problems, 0);
}

TEST_F(SaTest, TwoRequestsThatANewSmDropsHoldUpNothingForLong) {
  for (int i = 0; i < 20; ++i) send();
  EXPECT_LT(serve(1ms, 2), 500ms);
  EXPECT_TRUE(all_answered());
  EXPECT_EQ(link.sent.size(), 22U);
}

TEST_F(SaTest, ALateAnswerCarriesTheTimeOfItsOwnTry) {
  const Call& call = send();
  await_send();
  answer(0);
  EXPECT_EQ(call.sent, link.sent[0].when);
}

TEST_F(SaTest, ASilentSaIsOutWithinASecondEvenUnderAFullWindow) {
  open_window();
  scheduler.advance(750ms);
  EXPECT_FALSE(client.out());
  scheduler.advance(250ms);
  EXPECT_TRUE(client.out());
  EXPECT_EQ(problems, 1);

  EXPECT_LT(serve(1ms, link.sent.size()), 1500ms);
  EXPECT_TRUE(all_answered());
  EXPECT_FALSE(client.out());
}

TEST_F(SaTest, ABusySaIsOutWithinASecond) {
  send();
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_FALSE(client.out());
    if (i > 0) await_send();
    answer(i, SaStatus::busy);
  }
  scheduler.advance(link.sent[0].when + 1s - scheduler.now());
  EXPECT_EQ(client.health(), SaHealth::busy);
}

TEST_F(SaTest, AnSaThatIsKnownToBeSlowIsNeitherOutNorAskedTwice) {
  send();
  serve(2s);
  scheduler.advance(5s);
  problems = 0;
  const size_t first = link.sent.size();
  for (size_t i = 0; i < 5; ++i) {
    send();
    serve(2s, first + i);
  }
  EXPECT_EQ(problems, 0);
  EXPECT_EQ(link.sent.size(), first + 5);
}

TEST_F(SaTest, ADeadSasStatusIsNoVerdictAndFailsTheQueueAtOnce) {
  for (int i = 0; i < 100; ++i) send();
  answer(0, SaStatus::attribute_unsupported);
  EXPECT_TRUE(client.out());
  EXPECT_EQ(problems, 1);
  for (const Call& call : calls) ASSERT_TRUE(call.replies == 1 && !call.answered);
  EXPECT_EQ(link.sent.size(), 2U);

  const Call& call = send();
  EXPECT_LT(serve(1ms, 2), 200ms);
  EXPECT_TRUE(call.answered);
  EXPECT_EQ(recoveries, 1);
}

TEST_F(SaTest, ANewRequestFindsAnSaThatIsBackWithinASecond) {
  for (int i = 0; i < 10; ++i) {
    send();
    scheduler.advance(5s);
  }
  await_send();
  const size_t first = link.sent.size();
  send();
  scheduler.advance(1s);
  EXPECT_GT(link.sent.size(), first);
}

TEST_F(SaTest, IgnoredOptionalRequestsHoldUpOthersOnlyBriefly) {
  client.configure({.depth = 1});
  send({.optional = true});
  const Call& call = send();
  scheduler.advance(300ms);
  answer(1);
  EXPECT_TRUE(call.answered);

  for (int i = 0; i < 100; ++i) send({.optional = true});
  scheduler.advance(client.timeout());
  EXPECT_EQ(client.queued(), 0U);
}

TEST_F(SaTest, TheBackgroundGetsTurnsBehindAQueueThatNeverEmpties) {
  client.configure({.depth = 1});
  for (int i = 0; i < 100; ++i) send();
  const Call& renewal = send({.background = true});
  for (size_t i = 0; i < 10; ++i) answer(i);
  EXPECT_TRUE(renewal.answered);
}

TEST_F(SaTest, ADroppedTicketEndsTheTries) {
  send().ticket.reset();
  scheduler.advance(1s);
  EXPECT_EQ(link.sent.size(), 1U);
  EXPECT_EQ(client.in_flight(), 0U);
  EXPECT_EQ(scheduler.running_timers(), 0U);
}

TEST_F(SaTest, RandomLossNeverOverfillsTheLinksSlots) {
  for (int i = 0; i < 2000; ++i) send();
  for (size_t next = 0; client.in_flight() + client.queued() > 0; ++next) {
    while (next == link.sent.size()) ASSERT_TRUE(scheduler.run_next(TimePoint::max()));
    if (scheduler.random() % 10 != 0) answer(next);
  }
  EXPECT_TRUE(all_answered());
}

TEST_F(SaTest, AnOverdueRequestDoesNotWaitForTheWindow) {
  for (int i = 0; i < 100; ++i) send({.requester = Requester::kernel(), .send_by = scheduler.now() + 100ms});
  EXPECT_EQ(link.sent.size(), SaWindow::kFirst);
  scheduler.advance(100ms);
  EXPECT_EQ(link.sent.size(), 100U);
}

TEST_F(SaTest, ASetDepthHoldsBackOverdueRequestsToo) {
  client.configure({.depth = 3});
  for (int i = 0; i < 100; ++i) send({.send_by = scheduler.now()});
  EXPECT_EQ(link.sent.size(), 3U);
}

TEST_F(SaTest, OnceTheSaDropsManyTimeAfterTimeTheWindowHoldsForAll) {
  for (int i = 0; i < 50; ++i) send({.requester = Requester::kernel(), .send_by = scheduler.now()});
  for (const size_t sent : {50U, 99U, 147U}) {
    scheduler.advance(20ms);
    ASSERT_EQ(link.sent.size(), sent);
    answer_last();
    scheduler.advance(240ms);
  }
  EXPECT_LE(link.sent.size(), 147U + SaWindow::kLargest);
  serve(100ms, 147);
  EXPECT_TRUE(all_answered());
}

TEST_F(SaTest, AVerySlowSaIsAskedAboutTwiceASecondAndOnlyUntilThatIsKnown) {
  send({.send_by = scheduler.now()});
  serve(3s);
  EXPECT_LE(link.sent.size(), 7U);
  scheduler.advance(70s);
  const size_t first = link.sent.size();
  send({.send_by = scheduler.now()});
  serve(3s, first);
  EXPECT_EQ(link.sent.size(), first + 1);
  EXPECT_TRUE(all_answered());
}

TEST_F(SaTest, AnAnswerIsKeptThoughNobodyWaitsForItAnyMore) {
  std::optional<TimePoint> dated;
  send({.on_late = [&](const SaReply& reply) { dated = reply.sent; }}).ticket.reset();
  scheduler.advance(12s);
  answer(0);
  EXPECT_EQ(dated, link.sent[0].when);
}

TEST_F(SaTest, ALateAnswerMustBeAsWellFormedAsAnyOther) {
  int late = 0;
  send({.on_late = [&](const SaReply&) { ++late; }}).ticket.reset();
  scheduler.advance(5s);
  ASSERT_EQ(client.in_flight(), 0U);
  const std::vector<uint8_t> reply = reply_to(0);
  client.receive(Bytes{reply}.first(SaHeader::kSize + PathRecord::kSize - 1), kSm);
  EXPECT_EQ(late, 0);
  client.receive(reply, kSm);
  EXPECT_EQ(late, 1);
}

TEST_F(SaTest, AnAnswerFromBeforeTheNewLidOfOurPortIsALateOne) {
  int late = 0;
  const Call& call = send({.on_late = [&](const SaReply&) { ++late; }});
  port.lid = {10};
  client.set_port(port, PortEvent::changed);
  answer(0);
  EXPECT_EQ(call.replies, 0);
  EXPECT_EQ(late, 1);
}

TEST_F(SaTest, TheSilenceOfAVerySlowSaIsNoticedBeforeTheKernelGivesUp) {
  client.configure({.retries = 5});
  send();
  serve(5s);
  send({.send_by = scheduler.now()});
  scheduler.advance(11500ms);
  EXPECT_TRUE(client.out());
}

TEST_F(SaTest, ATrickleOfNewRequestsDoesNotHideTheSilenceOfASlowSa) {
  client.configure({.timeout = 1min});
  send();
  serve(1s);
  for (int i = 0; i < 8; ++i) {
    send();
    scheduler.advance(1500ms);
  }
  EXPECT_TRUE(client.out());
}

TEST_F(SaTest, ACableThatLosesEveryOtherTryIsNoCrowd) {
  for (int i = 0; i < 160; ++i) send({.send_by = scheduler.now()});
  const TimePoint end = scheduler.now() + 3s;
  for (size_t next = 1; scheduler.now() < end; scheduler.advance(1ms)) {
    for (; next < link.sent.size() && link.sent[next].when + 100ms <= scheduler.now(); next += 2)
      answer(next);
  }
  EXPECT_TRUE(all_answered());
}

TEST_F(SaTest, PausesAfterBusy) {
  const Call& call = send();
  answer(0, SaStatus::busy);
  EXPECT_EQ(link.sent.size(), 1U);
  await_send();
  answer(1);
  EXPECT_TRUE(call.answered);
  EXPECT_FALSE(call.lost_try);
}

TEST_F(SaTest, ServesRequestersInTurnAndTheBackgroundLast) {
  client.configure({.depth = 1});
  send({.mask = 1, .requester = Requester::user(1)});
  send({.mask = 5, .background = true});
  send({.mask = 3, .requester = Requester::user(1)});
  send({.mask = 4, .requester = Requester::user(1)});
  send({.mask = 2, .requester = Requester::kernel()});
  for (size_t i = 0; i < 5; ++i) {
    EXPECT_EQ(link.sent.at(i).header.mask, i + 1);
    answer(i);
  }
}

TEST_F(SaTest, AUserIsPacedAndTheKernelIsNot) {
  for (const Requester requester : {Requester::user(1), Requester::kernel()}) {
    for (int i = 0; i < SaClient::kUserPace.burst; ++i) {
      send({.requester = requester});
      answer_last();
    }
    send({.requester = requester});
    EXPECT_EQ(client.queued(), requester == Requester::kernel() ? 0U : 1U);
    scheduler.advance(SaClient::kUserPace.interval);
    answer_last();
    EXPECT_TRUE(calls.back().answered);
  }
}

TEST_F(SaTest, ADroppedTicketWithdrawsWhatIsNotYetSent) {
  client.configure({.depth = 1});
  send();
  send().ticket.reset();
  EXPECT_EQ(client.queued(), 0U);
  answer(0);
  scheduler.advance(1min);
  EXPECT_EQ(link.sent.size(), 1U);
  EXPECT_EQ(client.queued(), 0U);
}

TEST_F(SaTest, ALongQueueForASilentSaFailsTogetherAndCostsFewRequests) {
  for (int i = 0; i < 1000; ++i) send();
  scheduler.advance(2 * client.timeout());
  for (const Call& call : calls) ASSERT_EQ(call.replies, 1);
  EXPECT_LE(link.sent.size(), 10U);
  EXPECT_EQ(lines.size(), 1U);

  send();
  if (client.in_flight() == 0) await_send();
  answer_last();
  EXPECT_EQ(recoveries, 1);
}

TEST_F(SaTest, ALongQueueForASlowSaDoesNotFail) {
  for (int i = 0; i < 50; ++i) send();
  for (size_t i = 0; i < 50; ++i) {
    scheduler.advance(1s);
    answer(i);
  }
  for (const Call& call : calls) EXPECT_TRUE(call.answered);
}

TEST_F(SaTest, ALongQueueFailsOnceARequestAheadOfItHasGoneUnanswered) {
  client.configure({.depth = 2});
  for (int i = 0; i < 2000; ++i) send({.mask = i == 700 ? 1U : 0U});
  size_t next = 0;
  for (int step = 0; step < 550; ++step) {
    scheduler.advance(100ms);
    for (const size_t end = link.sent.size(); next < end; ++next) {
      if (link.sent[next].header.mask == 0) answer(next);
    }
  }
  EXPECT_EQ(client.queued(), 0U);
  EXPECT_EQ(calls.back().replies, 1);
}

TEST_F(SaTest, AnOptionalRequestIsTriedOnceAndSaysNothingOfTheSa) {
  const Call& call = send({.optional = true});
  scheduler.advance(10min);
  EXPECT_EQ(link.sent.size(), 1U);
  EXPECT_EQ(call.replies, 1);
  EXPECT_NE(client.health(), SaHealth::silent);
}

TEST_F(SaTest, AsksANewSmAgainAndIgnoresTheOldOne) {
  const Call& call = send();
  port.sm_lid = {2};
  client.set_port(port, PortEvent::reregister);
  answer(0);
  client.receive(reply_to(0), port.sm_lid);
  EXPECT_EQ(call.replies, 0);
  if (link.sent.size() == 1) await_send();
  EXPECT_EQ(link.sent[1].to, port.sm_lid);
  answer(1);
  EXPECT_TRUE(call.answered);
}

TEST_F(SaTest, WhatTheOldSmOwesTakesNoRoomFromTheNewOne) {
  for (int i = 0; i < 200; ++i) send({.requester = Requester::kernel(), .send_by = scheduler.now()});
  const size_t to_old_sm = link.sent.size();
  port.sm_lid = {2};
  client.set_port(port, PortEvent::reregister);
  EXPECT_EQ(serve(3s, to_old_sm), 3s);
  EXPECT_TRUE(all_answered());
}

TEST_F(SaTest, ManyNewSmsInARowDoNotOverfillTheLinksSlots) {
  for (int i = 0; i < 300; ++i) send({.requester = Requester::kernel(), .send_by = scheduler.now()});
  for (int i = 0; i < 5; ++i) {
    client.set_port(port, PortEvent::reregister);
    scheduler.advance(1s);
  }
  EXPECT_LE(link.most_slots, SaLink::kMostOpen);
  serve(1ms, link.sent.size());
  EXPECT_TRUE(all_answered());
}

TEST_F(SaTest, FailsAtOnceWhileThePortIsDown) {
  client.configure({.depth = 1});
  send();
  send();
  port.state = PortState::down;
  client.set_port(port, PortEvent::was_down);
  send();
  for (const Call& call : calls) EXPECT_EQ(call.replies, 1);
  EXPECT_EQ(link.sent.size(), 1U);
}

TEST_F(SaTest, AcknowledgesAReportWithItsWholeTransactionId) {
  const auto report = SaMessage::encode(
      {.method = SaMethod::report, .transaction = 0x0102'0304'0506'0708, .attribute = SaAttribute::notice},
      {});
  client.receive(report, Lid{2});
  EXPECT_TRUE(link.sent.empty());
  client.receive(report, kSm);
  ASSERT_EQ(link.sent.size(), 1U);
  EXPECT_EQ(link.sent[0].header.method, response_to(SaMethod::report));
  EXPECT_EQ(link.sent[0].header.transaction, 0x0102'0304'0506'0708U);
  EXPECT_EQ(link.sent[0].timeout, Duration{});
}

class SessionTest : public SaTest {
 protected:
  void learn_features() {
    features.start_over(1s);
    await_send();
    answer_last();
  }

  KnownFeatures features{scheduler, log, client, {[](TimePoint, bool) {}, [] {}}};
  TrapSubscription traps{scheduler, log, link, client};
};

TEST_F(SessionTest, AsksForTheFeaturesLessAndLessOftenUntilItHasThem) {
  features.start_over(1s);
  scheduler.advance(1h);
  EXPECT_EQ(features.verdict({}), Verdict::confirm);
  EXPECT_LT(link.sent.size(), 400U);
  await_send();
  answer_last();
  EXPECT_EQ(features.verdict({}), Verdict::serve);
  EXPECT_EQ(scheduler.running_timers(), 0U);
}

TEST_F(SessionTest, AnSaThatIsOutIsAskedForItsFeaturesOnlyWhileNothingElseTriesIt) {
  learn_features();
  const auto asked_for_features = [this] {
    return std::ranges::count(link.sent, SaAttribute::class_port_info,
                              [](const auto& each) { return each.header.attribute; });
  };
  for (const bool comes_back : {true, false}) {
    const Call& call = send();
    while (!client.out()) ASSERT_TRUE(scheduler.run_next(TimePoint::max()));
    features.keep_asking();
    scheduler.advance(3s);
    EXPECT_EQ(asked_for_features(), 1);
    if (comes_back) {
      await_send();
      answer_last();
    }
    scheduler.advance(1min);
    EXPECT_EQ(call.answered, comes_back);
    EXPECT_EQ(asked_for_features() == 1, comes_back);
  }
}

TEST_F(SessionTest, OutagesThatOtherRequestsHaveEndedDoNotAddUpToALongPause) {
  learn_features();
  for (int outage = 0; outage < 8; ++outage) {
    features.keep_asking();
    scheduler.advance(2s);
    EXPECT_EQ(scheduler.running_timers(), 0U);
  }
}

TEST_F(SessionTest, ARenewalWaitsOutThePauseForASilentSaOnlyWhileThatIsOut) {
  features.start_over({});
  while (!features.unanswered()) ASSERT_TRUE(scheduler.run_next(TimePoint::max()));
  EXPECT_TRUE(features.renewing());
  const size_t next = link.sent.size();
  send({.send_by = scheduler.now()});
  answer(next);
  ASSERT_FALSE(client.out());
  EXPECT_FALSE(features.renewing());
}

TEST_F(SessionTest, AWaitingQuestionCutsTheJitterShort) {
  features.start_over(1h);
  const Ticket waiting = features.confirm([] {});
  scheduler.advance({});
  EXPECT_EQ(link.sent.size(), 1U);
}

TEST_F(SessionTest, SubscribesToBothTrapsAndEndsBoth) {
  learn_features();
  for (const bool wanted : {true, false}) {
    size_t next = link.sent.size();
    traps.want(wanted);
    for (int trap = 0; trap < 2; ++trap, ++next) {
      if (link.sent.size() == next) await_send();
      EXPECT_EQ(link.sent.at(next).payload[23], wanted);
      answer(next);
    }
    EXPECT_EQ(traps.state(), wanted ? Subscription::active : Subscription::off);
    EXPECT_FALSE(traps.under_way());
  }
}

TEST_F(SessionTest, AfterAFailureOnlyTheMissingTrapIsAskedFor) {
  traps.want(true);
  await_send();
  answer(0);
  answer(1, SaStatus::attribute_unsupported);
  await_send();
  answer(2);
  EXPECT_EQ(link.sent.at(2).payload, link.sent.at(1).payload);
  EXPECT_EQ(traps.state(), Subscription::active);
}

TEST_F(SessionTest, DoesNotSubscribeWhereAnotherProgramHasTheReports) {
  link.reports_free = false;
  traps.want(true);
  learn_features();
  scheduler.advance(1min);
  EXPECT_EQ(traps.state(), Subscription::unavailable);
  EXPECT_EQ(link.sent.size(), 1U);
}

}  // namespace
}  // namespace acmd
