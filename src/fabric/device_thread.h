// Runs one adapter's firmware commands off the event loop, in their order. Where the firmware hangs, each of
// them blocks for its whole time-out, which is a minute in mlx5. The loop's own workers are too few to be
// lost to that.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <thread>

#include "base/time.h"

namespace acmd {

// It has a thread only while there is work.
class DeviceThread {
 public:
  DeviceThread();
  DeviceThread(const DeviceThread&) = delete;
  DeviceThread& operator=(const DeviceThread&) = delete;
  // Work that takes more than a moment goes on by itself, so it must own all that it uses.
  ~DeviceThread();

  // `work` is also destroyed on the thread, with whatever it alone holds. collect() calls `done`.
  void run(std::function<void()> work, std::function<void()> done = {});
  // Whether any work is yet to be collected.
  bool busy() const { return !done_.empty(); }
  // Readable once some work has ended. Negative where no descriptor was to be had.
  int fd() const;
  // Whether all work has ended by then.
  bool wait(TimePoint deadline) const;
  void collect();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
  std::list<std::function<void()>> done_;
};

}  // namespace acmd
