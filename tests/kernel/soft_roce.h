#pragma once

#include <memory>

#include "fabric/device.h"
#include "fabric/device_thread.h"
#include "fabric/link_context.h"
#include "tests/fabric/loop_test.h"

namespace acmd {

// Gives each test a new Soft-RoCE device, rxe0, on the link d0.
class SoftRoce : public LoopTest {
 protected:
  void SetUp() override {
    log.set_level(1);
    shell("rdma link add rxe0 type rxe netdev d0");
    const auto list = DeviceList::get();
    ASSERT_TRUE(list && list->devices().size() == 1);
    auto opened = Device::open(list->devices().front());
    ASSERT_TRUE(opened) << opened.error();
    device = std::make_shared<Device>(std::move(*opened));
  }

  void TearDown() override {
    settle();
    device.reset();
    if (!removed) remove_device();
    if (HasFailure()) std::printf("The log:\n%s", logged.c_str());
  }

  void remove_device() {
    shell("rdma link delete rxe0");
    removed = true;
  }

  Gid own_gid() const {
    ibv_gid raw{};
    EXPECT_EQ(ibv_query_gid(device->context(), 1, 0, &raw), 0);
    return Gid::load(raw.raw);
  }

  LinkContext context() {
    return {loop, log, drops, [this](std::string reason) { failure = std::move(reason); },
            [this](std::function<void()> work, std::function<void()> done) {
              thread.run(std::move(work), std::move(done));
            }};
  }

  void settle() {
    EXPECT_TRUE(thread.wait(Clock::now() + 30s));
    thread.collect();
  }

  std::shared_ptr<Device> device;
  DeviceThread thread;
  EventLoop::Watch thread_watch = loop.watch(thread.fd(), [this](EventLoop::Ready) { thread.collect(); });
  Counters<FabricDrop> drops;
  std::string failure;
  bool removed = false;
};

}  // namespace acmd
