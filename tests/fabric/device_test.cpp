#include "fabric/device.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace acmd {
namespace {

TEST(LinkRate, AnXdrPortThatLibibverbsShowsAsNdrHasItsTrueRate) {
  std::string folder = testing::TempDir() + "acmd-port-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  ibv_port_attr four_ndr_lanes{};
  four_ndr_lanes.active_width = 2;
  four_ndr_lanes.active_speed = 128;
  EXPECT_EQ(link_rate(four_ndr_lanes, folder).mbps(), 400'000U);
  std::ofstream{folder + "/rate"} << "400 Gb/sec (4X NDR)\n";
  EXPECT_EQ(link_rate(four_ndr_lanes, folder).mbps(), 400'000U);
  std::ofstream{folder + "/rate"} << "800 Gb/sec (4X XDR)\n";
  EXPECT_EQ(link_rate(four_ndr_lanes, folder).mbps(), 800'000U);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace acmd
