#include <numeric>
#include <random>

#include "paths/sources/gid_page.h"
#include "tests/sim/expect.h"

namespace acmd::sim {
namespace {

TEST(Listing, PagesGiveEachGidOnceAndHoldNoCopyOfTheTable) {
  std::vector<uint64_t> guids(30'000);
  std::iota(guids.begin(), guids.end(), 1);
  std::shuffle(guids.begin(), guids.end(), std::mt19937{1});

  uint64_t listed = 0;
  for (;;) {
    const size_t before = bytes_in_use();
    GidPage page{{0, {listed}}};
    for (const uint64_t guid : guids) {
      page.offer({0, {guid}});
      if (guid % 3 == 0) page.offer({0, {guid}});  // As if the route file had it too.
    }
    EXPECT_LT(bytes_in_use() - before, 3 * GidPage::kSize * sizeof(Gid));
    const std::vector<Gid> gids = std::move(page).take();
    if (gids.empty()) break;
    EXPECT_LE(gids.size(), GidPage::kSize);
    for (const Gid gid : gids) ASSERT_EQ(gid.guid.value, ++listed);
  }
  EXPECT_EQ(listed, guids.size());
}

}  // namespace
}  // namespace acmd::sim
