#pragma once

#include <functional>
#include <string>

#include "base/fd.h"
#include "base/result.h"
#include "io/event_loop.h"

namespace acmd {

// Tells when an entry of a folder comes, goes or gets other permissions. The folder itself may come and go;
// its parent must stay.
class FolderWatch {
 public:
  FolderWatch(std::string parent, std::string name, std::function<void()> on_change)
      : parent_(std::move(parent)), name_(std::move(name)), on_change_(std::move(on_change)) {}

  Result<> start(EventLoop& loop);

 private:
  Result<> aim();
  void on_readable();

  std::string parent_;
  std::string name_;
  std::function<void()> on_change_;
  Fd inotify_;
  int parent_watch_ = -1;
  EventLoop::Watch watch_;
};

}  // namespace acmd
