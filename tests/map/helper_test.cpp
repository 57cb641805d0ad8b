// What a fetch is charged with, where a shell plays acmd-fetch. No check depends on this machine's speed.
#include "server/map/fetch_helper.h"
#include "tests/io/fixture.h"
#include "tests/io/spinner.h"

namespace acmd {
namespace {

// It shares a processor with seven others, and so waits for it seven times as long as it runs.
class CrowdedHelper : public IoTest {
 protected:
  static constexpr const char* kAnswer = R"(printf '\003\000\000\000\000' >&0)";
  static constexpr const char* kWork = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done";

  // The script starts with the second request. The first shows that the shell is up.
  void ask_of(const std::string& script) {
    helper_.set_command({"/usr/bin/taskset", "-c", std::to_string(processor_), "/bin/sh", "-c",
                         fmt::format("read -r _; {}; read -r _; {}; read -r _", kAnswer, script)});
    ask();
    run_until([&] { return answered_; });
    for (int i = 0; i < 7; ++i) crowd_.emplace_back(processor_);
    before_ = helper_.time_taken();
    began_ = Clock::now();
    ask();
  }
  Duration taken() const { return helper_.time_taken() - before_; }
  Duration elapsed() const { return Clock::now() - began_; }

  bool answered_ = false;

 private:
  void ask() {
    answered_ = false;
    ticket_ = helper_.ask(map::FetchKind::want_head, std::array<uint8_t, 1>{'\n'}, 1h,
                          [this](const Result<std::vector<uint8_t>>& file) { answered_ = file.has_value(); });
  }

  int processor_ = ::sched_getcpu();
  std::deque<Spinner> crowd_;
  FetchHelper helper_{loop};
  Ticket ticket_;
  Duration before_{};
  TimePoint began_;
};

TEST_F(CrowdedHelper, IsChargedForItsWorkAndNotForItsWaitsMeanwhile) {
  ask_of("while :; do :; done");
  run_until([&] { return taken() >= 30ms; });
  EXPECT_LT(2 * taken(), elapsed());
}

TEST_F(CrowdedHelper, NorOnceItHasAnswered) {
  ask_of(fmt::format("{}; {}", kWork, kAnswer));
  run_until([&] { return answered_; });
  EXPECT_GT(taken(), Duration{});
  EXPECT_LT(2 * taken(), elapsed());
}

TEST_F(CrowdedHelper, IsChargedForAHangAndNotForItsWaitsBefore) {
  ask_of(fmt::format("{}; : >{}", kWork, path("worked")));
  run_until([&] { return std::filesystem::exists(path("worked")); });
  const Duration at_work = elapsed();
  run_until([&] { return taken() >= at_work; });
  EXPECT_GT(elapsed() - taken(), at_work / 2);
  EXPECT_FALSE(answered_);
}

}  // namespace
}  // namespace acmd
