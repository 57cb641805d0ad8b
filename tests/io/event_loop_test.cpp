#include "io/event_loop.h"

#include <sys/eventfd.h>

#include <csignal>
#include <thread>

#include "tests/io/fixture.h"

namespace acmd {
namespace {

using Loop = IoTest;

TEST_F(Loop, AHandlerMayDestroyItsOwnWatchAndOneThatIsReadyToo) {
  const std::array fds{Fd{::eventfd(1, 0)}, Fd{::eventfd(1, 0)}};
  std::vector<EventLoop::Watch> watches;
  int calls = 0;
  for (const Fd& fd : fds) {
    watches.push_back(loop.watch(fd.get(), [&](EventLoop::Ready) {
      watches.clear();
      ++calls;
    }));
  }
  run_until([&] { return calls > 0; });
  run_for(2ms);
  EXPECT_EQ(calls, 1);
}

TEST_F(Loop, AnEndlessChainOfTimersLetsDescriptorsThrough) {
  const Fd fd{::eventfd(0, 0)};
  const auto watch = loop.watch(fd.get(), [&](EventLoop::Ready) { loop.stop(); });
  int slices = 0;
  Timer chain{loop.scheduler(), [&] {
                if (++slices == 10) ::eventfd_write(fd.get(), 1);
                chain.start({});
              }};
  chain.start({});
  loop.run();
  EXPECT_GE(slices, 10);
}

TEST_F(Loop, BlockingWorkRunsElsewhereAndReportsHere) {
  std::thread::id worker;
  std::thread::id reporter;
  loop.offload([&] { worker = std::this_thread::get_id(); }, [&] { reporter = std::this_thread::get_id(); });
  run_until([&] { return reporter == std::this_thread::get_id(); });
  EXPECT_NE(worker, reporter);
}

TEST_F(Loop, ASignalIsHandledFromTheLoop) {
  int calls = 0;
  const auto watch = loop.on_signal(SIGUSR1, [&] { ++calls; });
  std::raise(SIGUSR1);
  EXPECT_EQ(calls, 0);
  run_until([&] { return calls == 1; });
}

}  // namespace
}  // namespace acmd
