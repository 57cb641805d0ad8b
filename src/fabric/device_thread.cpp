#include "fabric/device_thread.h"

#include <sys/eventfd.h>

#include <condition_variable>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/fd.h"
#include "io/thread.h"

namespace acmd {

struct DeviceThread::Shared {
  void work_off() {
    std::unique_lock lock{mutex};
    while (!queue.empty()) {
      std::function<void()> work = std::exchange(queue.front(), nullptr);
      lock.unlock();
      std::exchange(work, nullptr)();
      lock.lock();
      queue.pop_front();
      ++ended;
      ::eventfd_write(signal.get(), 1);
    }
    idle.notify_one();
  }

  Fd signal{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::condition_variable idle;
  std::list<std::function<void()>> queue;  // The first is under way.
  size_t ended = 0;                        // And not yet collected.
};

DeviceThread::DeviceThread() : shared_(std::make_shared<Shared>()) {}

DeviceThread::~DeviceThread() {
  constexpr Duration kLastWait = 50ms;
  if (thread_.joinable()) wait(Clock::now() + kLastWait) ? thread_.join() : thread_.detach();
}

int DeviceThread::fd() const { return shared_->signal.get(); }

void DeviceThread::run(std::function<void()> work, std::function<void()> done) {
  done_.push_back(std::move(done));
  {
    const std::lock_guard lock{shared_->mutex};
    shared_->queue.push_back(std::move(work));
    if (shared_->queue.size() > 1) return;
  }
  if (thread_.joinable()) thread_.join();
  try {
    thread_ = start_thread([shared = shared_] { shared->work_off(); });
  } catch (const std::system_error&) {
    shared_->work_off();  // A job has used up the host's processes.
  }
}

bool DeviceThread::wait(TimePoint deadline) const {
  std::unique_lock lock{shared_->mutex};
  return shared_->idle.wait_until(lock, deadline, [this] { return shared_->queue.empty(); });
}

void DeviceThread::collect() {
  eventfd_t count = 0;
  ::eventfd_read(fd(), &count);
  const auto take_one = [this] {
    const std::lock_guard lock{shared_->mutex};
    if (shared_->ended == 0) return false;
    --shared_->ended;
    return true;
  };
  while (take_one()) {
    const std::function<void()> done = std::move(done_.front());
    done_.pop_front();
    if (done) done();
  }
  if (!busy() && thread_.joinable()) thread_.join();
}

}  // namespace acmd
