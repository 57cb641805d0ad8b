#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "map/format/version.h"
#include "map/format/version_loader.h"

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
  const QosProfileTable plain{.traits = {kFast, kSlow, kLoop},
                              .source_classes = {1, 0, 1, 2, 2 | kHeldBack, 1},
                              .destination_classes = {1, 2, 1, 3, 3, 1},
                              .loopback = {3, 3, 3, 0, 0, 3},
                              .height = 2,
                              .width = 3,
                              .cells = {1, 2, 1, 1, 2, 0}};
  QosProfileTable storage = plain;
  storage.traits[0].sl = 7;
  return {.partition = kDefaultPKey,
          .prefix = kPrefix,
          .ends = {{{1}, {10}}, {{1}, {11}}, {{2}, {20}}, {{3}, {30}}, {{4}, {40}}, {{5}, {20}}},
          .profiles = {.qos = Qos::profiled,
                       .service_ids = {{100, 200}, {1, 0}},
                       .qos_classes = {{0, 1}, {1, 0}},
                       .class_kinds = 2,
                       .tables = {0, 1, 1, 1}},
          .tables = {plain, storage}};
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

std::vector<uint8_t> read_all(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  return {std::istreambuf_iterator<char>{file}, {}};
}

Result<std::vector<uint8_t>> unpack(const Head& head, const std::vector<uint8_t>& file) {
  return VersionLoader{}.load(head, [&](const std::string&, size_t) { return file; });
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
  EXPECT_EQ(Version::open(unpack(head, file).value(), head)->content(), sample());
}

TEST_F(Format, FilesOfFormatOneStillOpen) {
  const std::vector<uint8_t> file = read_all(ACMD_FUZZ_CORPUS "/map_file/format-1-version");
  const Head head = Head::parse(read_all(ACMD_FUZZ_CORPUS "/map_file/format-1-head")).value();
  EXPECT_EQ(head, head_of(file));
  EXPECT_EQ(Version::open(unpack(head, file).value(), head)->content(), sample());
}

// Release 15d4ce6 wrote these against OpenSM. Each line of `answers` is the SA's answer to a question.
TEST_F(Format, MapsOfTheFirstReleaseGiveAllTheirAnswers) {
  size_t answers = 0;
  for (const auto& [name, partition] :
       {std::pair{"qos", kDefaultPKey}, {"qos", {0x8005}}, {"lash", kDefaultPKey}}) {
    const auto folder = std::filesystem::path{ACMD_OLD_MAPS} / name;
    const Head head = Head::parse(read_all(folder / head_path(partition))).value();
    const auto read = [&folder](const std::string& path, size_t) { return read_all(folder / path); };
    const std::vector<uint8_t> contents = VersionLoader{}.load(head, read).value();
    const Version version = Version::open(contents, head).value();
    EXPECT_TRUE(head.whole && head.lease({.gid = gid(1), .sm_lid = head.sm_lid}, partition, head.seen, {}));

    std::ifstream lines{folder / partition_folder(partition) / "answers"};
    int service_id = 0, qos_class = 0;
    unsigned sl = 0, mtu = 0, rate = 0, lifetime = 0;
    std::string from, to;
    Question question{.pkey = partition};
    while (lines >> service_id >> qos_class >> from >> question.slid.value >> to >> question.dlid.value >>
           sl >> mtu >> rate >> lifetime) {
      question.sgid = Gid::parse(from).value();
      question.dgid = Gid::parse(to).value();
      question.service_id = service_id < 0 ? std::nullopt : std::optional<uint64_t>{service_id};
      question.qos_class = qos_class < 0 ? std::nullopt : std::optional<uint16_t>{qos_class};
      const PathRecord path = version.find(question).value();
      EXPECT_EQ((std::array<unsigned, 4>{path.sl, path.mtu.value.bytes(), path.rate.value.code,
                                         path.lifetime.value.code}),
                (std::array{sl, mtu, rate, lifetime}))
          << name << " " << from << " " << to;
      ++answers;
    }
  }
  EXPECT_EQ(answers, 513U);
}

TEST_F(Format, APatchNeedsItsBaseWhichIsFetchedOnce) {
  Content content = sample();
  const std::vector<uint8_t> contents = content.encode();
  const std::vector<uint8_t> base = compress(contents);
  content.tables[0].traits[0].sl = 5;
  const std::vector<uint8_t> patch = compress(content.encode(), contents);
  Head head = head_of(patch);
  EXPECT_FALSE(unpack(head, patch));
  head.base = Digest::of(base);
  head.base_size = static_cast<uint32_t>(base.size());
  EXPECT_EQ(Head::parse(head.to_file()), head);

  VersionLoader loader;
  size_t fetched = 0;
  const auto read = [&](const std::string& path, size_t size) {
    fetched += size;
    return path == file_path(kDefaultPKey, head.base) ? base : patch;
  };
  EXPECT_EQ(loader.load(head, read), content.encode());
  EXPECT_EQ(loader.load(head, read), content.encode());
  EXPECT_EQ(fetched, base.size() + 2 * patch.size());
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

TEST_F(Format, QosFieldsChooseTheTable) {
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
      [](Content& c) { c.tables[1].source_classes[0] = 3; },
      [](Content& c) { c.tables[0].destination_classes[0] = 4; },
      [](Content& c) { c.tables[0].loopback[0] = 4; },
      [](Content& c) { c.tables[0].loopback.pop_back(); },
      [](Content& c) { c.tables[0].cells.pop_back(); },
      [](Content& c) { c.tables[0].traits[0].sl = 16; },
      [](Content& c) { c.tables.pop_back(); },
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
  EXPECT_FALSE(unpack(head, damaged));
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
  content.tables.assign(
      8, QosProfileTable{{kFast, kLoop}, alike, alike, std::vector<Cell>(kPorts, 2), 1, 1, {1}});
  const End from = content.ends.front();
  EXPECT_EQ(ask({gid(from.guid.value), from.lid, gid(content.ends.back().guid.value)}, content), kFast);
  EXPECT_LT(bytes_.size(), 800'000U);
  EXPECT_LT(compress(bytes_).size(), 600'000U);
}

}  // namespace
}  // namespace acmd::map
