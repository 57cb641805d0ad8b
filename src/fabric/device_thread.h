// Runs one adapter's firmware commands off the event loop. Where the firmware hangs, each of them blocks for
// its whole time-out, which is a minute in mlx5. The loop's own workers are too few to be lost to that.
#pragma once

#include <functional>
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
  // Work that hangs is left behind, so it must own all that it uses.
  ~DeviceThread();

  // Not while busy().
  void start(std::function<void()> work);
  bool busy() const { return busy_; }
  // Readable once the work has ended. Negative where no descriptor was to be had.
  int fd() const;
  // Whether work has ended by then. From that moment on it is no longer busy().
  bool collect(TimePoint deadline = {});

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
  bool busy_ = false;
};

}  // namespace acmd
