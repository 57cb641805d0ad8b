#include "io/cpu_time.h"

#include "tests/io/fixture.h"
#include "tests/io/spinner.h"

namespace acmd {
namespace {

using CpuTimes = IoTest;

TEST_F(CpuTimes, TellAProcessThatLacksAProcessorFromOneThatIsStuck) {
  const int processor = ::sched_getcpu();
  const Spinner one{processor};
  const Spinner other{processor};
  ASSERT_GT(one.pid(), 0);
  run_until([&] {
    const CpuTime time = CpuTime::of(one.pid());
    return time.running >= 20ms && time.queued >= 20ms;
  });
  EXPECT_TRUE(runnable(one.pid()));

  ::kill(one.pid(), SIGSTOP);
  ASSERT_EQ(::waitpid(one.pid(), nullptr, WUNTRACED), one.pid());
  EXPECT_FALSE(runnable(one.pid()));
}

TEST_F(CpuTimes, AreZeroForAProcessThatIsGone) {
  const pid_t gone = Spinner{::sched_getcpu()}.pid();
  EXPECT_EQ(CpuTime::of(gone).running, Duration{});
  EXPECT_EQ(CpuTime::of(gone).queued, Duration{});
  EXPECT_FALSE(runnable(gone));
}

}  // namespace
}  // namespace acmd
