#include "arp/hint_feed.h"
#include "arp/hint_file.h"
#include "map/format/envelope.h"
#include "tests/arp/support.h"

namespace acmd::arp {
namespace {

constexpr PKey kPartition{0x8001};

std::vector<uint8_t> file_of(const std::vector<Hint>& hints, PKey partition = kPartition) {
  return write_hint_file(partition, hint_records(hints));
}

std::vector<Hint> numbered_hints(size_t count) {
  std::vector<Hint> hints;
  hints.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    Ipv6Bytes address{0xFD};
    store_be(address, 8, uint64_t{i});
    hints.push_back({from_ipv6(address), port_number(1)});
  }
  return hints;
}

TEST(HintFile, HasTheDocumentedLayout) {
  const std::vector<uint8_t> expected{'A', 'C', 'M', 'H', 'I',  'N',  'T', 1, 0x80, 1, 0, 0, 0, 0, 0,    0,
                                      0,   0,   0,   0,   0xFF, 0xFF, 10,  0, 0,    2, 0, 0, 0, 9, 0xFE, 0x80,
                                      0,   0,   0,   0,   0,    0,    0,   0, 0,    0, 0, 0, 0, 7};
  EXPECT_EQ(map::decompress(file_of({{ip("10.0.0.2"), port_number(7)}}, PKey{1}), 100).value(), expected);
}

TEST(HintFile, KeepsTheFirstHintForAnAddress) {
  const std::vector<Hint> hints{
      {ip("fd00::1"), port_number(1)}, {ip("10.0.0.2"), port_number(2)}, {ip("fd00::1"), port_number(3)}};
  EXPECT_EQ(read_hint_file(kPartition, file_of(hints)).value(),
            hint_records(std::vector{hints[1], hints[0]}));
}

TEST(HintFile, IsBounded) {
  const auto records = read_hint_file(kPartition, file_of(numbered_hints(kMaxHints + 1))).value();
  EXPECT_EQ(records.size(), kMaxHints * kHintRecordSize);
  std::vector<uint8_t> contents = map::decompress(file_of({}), 100).value();
  contents.resize(contents.size() + (kMaxHints + 1) * kHintRecordSize);
  EXPECT_FALSE(read_hint_file(kPartition, map::compress(contents)));
}

TEST(HintFile, RefusesAnotherPartitionAGroupAndDamage) {
  const std::vector<uint8_t> good = file_of(numbered_hints(3));
  EXPECT_EQ(read_hint_file(PKey{0x8002}, good).error(), "the hints are those of partition 0x8001");
  EXPECT_EQ(read_hint_file(kPartition, file_of({{ip("10.0.0.2"), {{0, 0xFF, 0xFF, 0xFF, 0xFF}}}})).error(),
            "the hint for 10.0.0.2 names a group");
  const std::vector<uint8_t> contents = map::decompress(good, 1000).value();
  for (size_t size = 0; size < good.size(); ++size)
    EXPECT_FALSE(read_hint_file(kPartition, Bytes{good}.first(size)));
  for (size_t size = 1; size < contents.size(); ++size) {
    EXPECT_EQ(read_hint_file(kPartition, map::compress(Bytes{contents}.first(size))).has_value(),
              size == 10 || size == 46 || size == 82);
  }
}

struct Feed : testing::Test {
  Ticket fetch(HintFeed::Done given) {
    if (!has_publisher) return {};
    ++fetches;
    answer.start(1ms);
    return done.bind(std::move(given));
  }

  Scheduler scheduler{1};
  Log log{scheduler, [](Severity, std::string_view) {}};
  FakeFilter filter;
  bool has_publisher = true;
  int fetches = 0;
  int told = 0;
  Result<std::vector<uint8_t>> file = file_of(numbered_hints(1000));
  Callback<Result<std::vector<uint8_t>>> done;
  Timer answer{scheduler, [this] { done(file); }};
  HintFeed feed{scheduler,
                log,
                filter,
                kPartition,
                [this](HintFeed::Done given) { return fetch(std::move(given)); },
                [this] { ++told; }};
};

TEST_F(Feed, FetchesTwiceAndThenRunsNoTimer) {
  filter.known.clear();
  feed.start();
  scheduler.advance(5s);
  EXPECT_EQ(filter.known, numbered_hints(1000));
  scheduler.advance(10min);
  EXPECT_EQ(fetches, 2);
  EXPECT_EQ(told, 2);
  EXPECT_EQ(scheduler.running_timers(), 0);
}

TEST_F(Feed, WaitsForAPublisherAndAsksOneWithoutHintsEverMoreRarely) {
  has_publisher = false;
  feed.start();
  scheduler.advance(1min);
  has_publisher = true;
  file = file_of(numbered_hints(5), PKey{0x8002});
  scheduler.advance(24h);
  EXPECT_GT(fetches, 20);
  EXPECT_LT(fetches, 60);
  EXPECT_EQ(told, 0);
  EXPECT_EQ(filter.known.size(), 1);
}

}  // namespace
}  // namespace acmd::arp
