#include "fabric/folder_watch.h"

#include "tests/fabric/loop_test.h"

namespace acmd {
namespace {

class FolderWatching : public LoopTest {
 public:
  ~FolderWatching() override { shell("rm -r " + parent); }

  // inotify has its events ready when the command ends, so one turn of the loop shows them all.
  bool notices(const std::string& command) {
    changed = false;
    shell("cd " + parent + "; " + command);
    for (int turn = 0; turn < 3; ++turn) run_for(1ms);
    return changed;
  }

  const std::string parent = shell("mktemp -d | tr -d '\\n'");
  bool changed = false;
  FolderWatch watch{parent, "infiniband", [this] { changed = true; }};
};

TEST_F(FolderWatching, FollowsAFolderThatComesGoesAndReturns) {
  ASSERT_TRUE(watch.start(loop));
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(notices("mkdir infiniband"));
    EXPECT_TRUE(notices("touch infiniband/uverbs0"));
    EXPECT_TRUE(notices("chmod 666 infiniband/uverbs0"));
    EXPECT_TRUE(notices("rm infiniband/uverbs0"));
    EXPECT_TRUE(notices("rmdir infiniband"));
  }
}

TEST_F(FolderWatching, IgnoresNeighboursAndTraffic) {
  ASSERT_TRUE(watch.start(loop));
  EXPECT_FALSE(notices("touch loop0"));
  EXPECT_TRUE(notices("mkdir infiniband; touch infiniband/umad0"));
  EXPECT_FALSE(notices("touch loop1; echo data >>infiniband/umad0; cat infiniband/umad0"));
}

}  // namespace
}  // namespace acmd
