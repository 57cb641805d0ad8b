// The fuzzer tries the map's parser only if a seed still gets there with a byte changed.
#include <gtest/gtest.h>

#include "map/format/version.h"
#include "tests/fuzz/corpus.h"

namespace acmd::fuzz {
namespace {

const map::Head kSeedsHead{.partition = kDefaultPKey, .prefix = 0xFE80ULL << 48};

// The share of a seed's bytes that can be changed, one at a time, without its being refused.
double tolerance(const char* seed, bool (*accepts)(Bytes)) {
  std::vector<uint8_t> input = read_input(std::filesystem::path{ACMD_FUZZ_CORPUS} / seed);
  EXPECT_TRUE(accepts(input)) << seed;
  double accepted = 0;
  for (uint8_t& byte : input) {
    byte ^= 1;
    accepted += accepts(input) ? 1 : 0;
    byte ^= 1;
  }
  return accepted / static_cast<double>(input.size());
}

bool is_head(Bytes file) { return map::Head::parse(file).has_value(); }
bool is_version(Bytes contents) { return map::Version::open(contents, kSeedsHead).has_value(); }
bool unpacks_to_version(Bytes file) {
  return map::decompress(file, map::kMaxVersionSize).map(is_version).value_or(false);
}

TEST(MapSeeds, ReachTheParserWithAByteChanged) {
  EXPECT_GT(tolerance("map_contents/head", [](Bytes input) { return is_head(map::compress(input)); }), 0.2);
  EXPECT_GT(tolerance("map_contents/version", is_version), 0.2);
  EXPECT_GT(tolerance("map_file/stored-head", is_head), 0.2);
  EXPECT_GT(tolerance("map_file/stored-version", unpacks_to_version), 0.2);
}

}  // namespace
}  // namespace acmd::fuzz
