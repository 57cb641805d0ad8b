#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "map/format/version.h"

namespace acmd::map {
namespace {

constexpr uint64_t kPrefix = 0xFE80ULL << 48;
constexpr Traits kFast{.mtu = 0x85, .rate = 0x90, .lifetime = 0x92};
constexpr Traits kSlow{.sl = 3, .mtu = 0x84, .rate = 0x83, .lifetime = 0x92};
constexpr Traits kLoop{.mtu = 0x85, .rate = 0x90, .lifetime = 0x80};
constexpr WallTime kSeen{1'800'000'000'000ms};

Gid gid(uint64_t guid) { return {kPrefix, {guid}}; }

// Port 1 has two LIDs. Port 2 has the alias 5. Ports 3 and 4 are limited members, and the row of 4 is held
// back.
Content sample() {
  const Plane plain{.traits = {kFast, kSlow, kLoop},
                    .source_classes = {1, 0, 1, 2, 2 | kHeldBack, 1},
                    .destination_classes = {1, 2, 1, 3, 3, 1},
                    .loopback = {3, 3, 3, 0, 0, 3},
                    .height = 2,
                    .width = 3,
                    .cells = {1, 2, 1, 1, 2, 0}};
  Plane storage = plain;
  storage.traits[0].sl = 7;
  return {.partition = kDefaultPKey,
          .prefix = kPrefix,
          .ends = {{{1}, {10}}, {{1}, {11}}, {{2}, {20}}, {{3}, {30}}, {{4}, {40}}, {{5}, {20}}},
          .profiles = {.qos = Qos::profiled,
                       .service_ids = {{100, 200}, {1, 0}},
                       .qos_classes = {{0, 1}, {1, 0}},
                       .class_kinds = 2,
                       .planes = {0, 1, 1, 1}},
          .planes = {plain, storage}};
}

Head head_of(Bytes file) {
  return {.partition = kDefaultPKey,
          .prefix = kPrefix,
          .sm_lid = {1},
          .sm_guid = {9},
          .seen = kSeen,
          .version = Digest::of(file),
          .version_size = static_cast<uint32_t>(file.size()),
          .rows = 8,
          .rows_wanted = 10};
}

class Format : public testing::Test {
 protected:
  Result<Version> open(const Content& content) {
    bytes_ = content.encode();
    return Version::open(bytes_, head_of({}));
  }
  std::optional<Traits> ask(Question question, const Content& content = sample()) {
    if (!question.pkey) question.pkey = kDefaultPKey;
    const auto path = open(content).value().find(question);
    return path ? std::optional{Traits::of(*path)} : std::nullopt;
  }

  std::vector<uint8_t> bytes_;
};

TEST_F(Format, ReadsBackWhatWasWritten) {
  const std::vector<uint8_t> file = compress(sample().encode());
  const Head head = Head::parse(head_of(file).to_file()).value();
  EXPECT_EQ(head, head_of(file));
  EXPECT_EQ(Version::open(head.unpack(file).value(), head)->content(), sample());
}

TEST_F(Format, FilesOfFormatOneStillOpen) {
  const auto read = [](const char* name) {
    std::ifstream file{std::string{ACMD_FUZZ_CORPUS} + name, std::ios::binary};
    return std::vector<uint8_t>(std::istreambuf_iterator<char>{file}, {});
  };
  const std::vector<uint8_t> file = read("/map_file/format-1-version");
  const Head head = Head::parse(read("/map_file/format-1-head")).value();
  EXPECT_EQ(head, head_of(file));
  EXPECT_EQ(Version::open(head.unpack(file).value(), head)->content(), sample());
}

TEST_F(Format, GivesAWholeRecordByLid) {
  PathRecord expected{.dgid = gid(1), .sgid = gid(3), .dlid = {11}, .slid = {30}, .pkey = {0x7FFF}};
  kSlow.write_to(expected);
  EXPECT_EQ(open(sample())->find({gid(3), {30}, {}, {11}, {0x7FFF}, false}), expected);
}

TEST_F(Format, AGidMeansItsBaseLidUnlessAnotherIsNamed) {
  EXPECT_EQ(ask({gid(2), {20}, gid(1)}), kFast);
  EXPECT_EQ(ask({gid(2), {20}, gid(1), {11}}), kSlow);
  EXPECT_EQ(ask({gid(2), {20}, gid(1), {20}}), std::nullopt);
  EXPECT_EQ(ask({gid(1), {10}, gid(1)}), kLoop);
  EXPECT_EQ(ask({gid(1), {11}, gid(2)}), std::nullopt);
}

TEST_F(Format, AliasesAreEndsOfTheirOwn) {
  EXPECT_EQ(ask({gid(1), {10}, gid(5)}), kFast);
  EXPECT_EQ(ask({gid(5), {20}, gid(1)}), kFast);
  EXPECT_EQ(ask({gid(1), {10}, {}, {20}}), std::nullopt);
  EXPECT_EQ(ask({gid(2), {20}, gid(5)}), std::nullopt);
}

TEST_F(Format, SaysNothingThatItDoesNotKnow) {
  EXPECT_EQ(ask({gid(3), {30}, gid(4)}), std::nullopt) << "two limited members";
  EXPECT_EQ(ask({gid(4), {40}, gid(1)}), std::nullopt) << "held back";
  EXPECT_EQ(ask({gid(2), {21}, gid(1)}), std::nullopt) << "the source has moved";
  EXPECT_EQ(ask({.sgid = gid(2), .slid = {20}, .dgid = gid(3), .full_member = false}), std::nullopt);
  EXPECT_EQ(ask({gid(2), {20}, gid(6)}), std::nullopt);
  EXPECT_EQ(ask({gid(2), {20}, {kPrefix + 1, {1}}}), std::nullopt);
  EXPECT_EQ(ask({gid(2), {20}, {}, {0xC000}}), std::nullopt);
  EXPECT_EQ(ask({gid(2), {20}, gid(1), {}, {0x8001}}), std::nullopt);
}

TEST_F(Format, QosFieldsChooseThePlane) {
  Content content = sample();
  const auto sl = [&](std::optional<uint64_t> service_id, std::optional<uint16_t> qos_class) {
    const auto traits = ask({gid(2), {20}, gid(1), {}, {}, true, service_id, qos_class}, content);
    return traits ? int{traits->sl} : -1;
  };
  EXPECT_EQ((std::vector{sl(99, {}), sl(100, {}), sl(199, 5), sl(200, {}), sl({}, 0), sl({}, 1), sl({}, {})}),
            (std::vector{0, 7, 7, 0, 7, 0, 0}));
  content.profiles.qos = Qos::unknown;
  EXPECT_EQ((std::vector{sl(99, {}), sl({}, 0), sl({}, {})}), (std::vector{-1, -1, 0}));
  content.profiles.qos = Qos::off;
  EXPECT_EQ(sl(100, 0), 0);
}

TEST_F(Format, RefusesContentThatMakesNoSense) {
  const std::vector<void (*)(Content&)> faults{
      [](Content& c) { std::swap(c.ends[0], c.ends[2]); },
      [](Content& c) { c.ends[3].lid = {0xC000}; },
      [](Content& c) { c.planes[1].source_classes[0] = 3; },
      [](Content& c) { c.planes[0].destination_classes[0] = 4; },
      [](Content& c) { c.planes[0].loopback[0] = 4; },
      [](Content& c) { c.planes[0].loopback.pop_back(); },
      [](Content& c) { c.planes[0].cells.pop_back(); },
      [](Content& c) { c.planes[0].traits[0].sl = 16; },
      [](Content& c) { c.planes.pop_back(); },
      [](Content& c) { c.profiles.class_kinds = 0; },
      [](Content& c) { c.profiles.service_ids.kinds[0] = 2; },
      [](Content& c) { c.partition = {0x8001}; },
      [](Content& c) { ++c.prefix; },
  };
  for (size_t i = 0; i < faults.size(); ++i) {
    Content content = sample();
    faults[i](content);
    EXPECT_FALSE(open(content)) << i;
  }
}

TEST_F(Format, NoticesEveryChangedByteAndEveryCut) {
  const std::vector<uint8_t> version = compress(sample().encode());
  const Head head = head_of(version);
  const std::vector<uint8_t> file = head.to_file();
  for (size_t i = 0; i < file.size(); ++i) {
    std::vector<uint8_t> damaged = file;
    damaged[i] ^= 1;
    EXPECT_EQ(Head::parse(damaged).value_or(head), head) << i;
    EXPECT_FALSE(Head::parse(Bytes{file}.first(i))) << i;
  }
  std::vector<uint8_t> damaged = version;
  damaged[damaged.size() / 2] ^= 1;
  EXPECT_FALSE(head.unpack(damaged));
  EXPECT_FALSE(Head::parse(version));
}

TEST_F(Format, RefusesWhatIsTooLargeOrTooNew) {
  EXPECT_EQ(Head::parse(compress(std::vector<uint8_t>(5000))).error(),
            "it unpacks to 5000 bytes, and the limit is 4096");
  Head head = head_of({});
  head.version_size = kMaxVersionSize + 1;
  EXPECT_FALSE(Head::parse(head.to_file()));
  EXPECT_FALSE(check_format(kFormat + 1));
}

TEST_F(Format, ALeaseAllowsForSkewOnTheSafeSide) {
  const PortInfo port{.gid = gid(1), .sm_lid = {1}};
  const TimePoint now = TimePoint{} + 1h;
  Head head = head_of({});
  head.lifetime = 1h;
  const Lease lease = head.lease(port, {0x7FFF}, kSeen + 3s, now).value();
  EXPECT_EQ(lease.since, now - 5s);
  EXPECT_EQ(lease.until, now + 5s);
  EXPECT_EQ(head.lease(port, kDefaultPKey, kSeen - 1s, now)->until, now + 8s);

  EXPECT_FALSE(head.lease(port, kDefaultPKey, kSeen + 8s, now));
  EXPECT_FALSE(head.lease(port, kDefaultPKey, kSeen - 3s, now));
  EXPECT_FALSE(head.lease(port, {0x8001}, kSeen, now));
  EXPECT_FALSE(head.lease({.gid = gid(1), .sm_lid = {2}}, kDefaultPKey, kSeen, now));
  EXPECT_FALSE(head.lease({.gid = {1, {1}}, .sm_lid = {1}}, kDefaultPKey, kSeen, now));
  head.withdrawn = true;
  EXPECT_FALSE(head.lease(port, kDefaultPKey, kSeen, now));
}

TEST_F(Format, FortyThousandPortsWithRandomGuidsAndEightProfilesAreSmall) {
  constexpr uint16_t kPorts = 40'000;
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed)
  Content content{.partition = kDefaultPKey, .prefix = kPrefix};
  for (uint16_t lid = 1; lid <= kPorts; ++lid) content.ends.push_back({{random()}, {lid}});
  std::sort(content.ends.begin(), content.ends.end());
  const std::vector<Class> alike(kPorts, 1);
  content.planes.assign(8, Plane{{kFast, kLoop}, alike, alike, std::vector<Cell>(kPorts, 2), 1, 1, {1}});
  const End from = content.ends.front();
  EXPECT_EQ(ask({gid(from.guid.value), from.lid, gid(content.ends.back().guid.value)}, content), kFast);
  EXPECT_LT(bytes_.size(), 800'000U);
  EXPECT_LT(compress(bytes_).size(), 600'000U);
}

}  // namespace
}  // namespace acmd::map
