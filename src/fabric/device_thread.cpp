#include "fabric/device_thread.h"

#include <sys/eventfd.h>

#include <condition_variable>
#include <mutex>
#include <system_error>

#include "base/fd.h"
#include "io/thread.h"

namespace acmd {

struct DeviceThread::Shared {
  Fd signal{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::condition_variable changed;
  bool ended = false;
};

DeviceThread::DeviceThread() : shared_(std::make_shared<Shared>()) {}

DeviceThread::~DeviceThread() {
  constexpr Duration kLastWait = 50ms;
  if (busy_ && !collect(Clock::now() + kLastWait)) thread_.detach();
}

int DeviceThread::fd() const { return shared_->signal.get(); }

void DeviceThread::start(std::function<void()> work) {
  busy_ = true;
  const auto run = [shared = shared_, work = std::move(work)] {
    work();
    const std::lock_guard lock{shared->mutex};
    shared->ended = true;
    ::eventfd_write(shared->signal.get(), 1);
    shared->changed.notify_one();
  };
  try {
    thread_ = start_thread(run);
  } catch (const std::system_error&) {
    run();  // A job has used up the host's processes.
  }
}

bool DeviceThread::collect(TimePoint deadline) {
  std::unique_lock lock{shared_->mutex};
  if (!busy_ || !shared_->changed.wait_until(lock, deadline, [this] { return shared_->ended; })) return false;
  shared_->ended = busy_ = false;
  eventfd_t count = 0;
  ::eventfd_read(fd(), &count);
  lock.unlock();
  if (thread_.joinable()) thread_.join();
  return true;
}

}  // namespace acmd
