// Keeps, beside each partition's map, the hints that this host's acmd has overheard. Overhearing takes rights
// that the publisher does not have.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "apps/acmd-map/folder.h"
#include "io/event_loop.h"

namespace acmd::publisher {

class HintKeeper {
 public:
  using Serve = std::function<void(PKey partition, std::string_view name, Bytes file)>;

  // The folder must outlive the loop.
  HintKeeper(EventLoop& loop, const Folder& folder, Serve serve)
      : loop_(loop), folder_(folder), serve_(std::move(serve)) {}

  // Call it often while publishing. It does its work on another thread, when that is due.
  void refresh(Guid port);

 private:
  EventLoop& loop_;
  const Folder& folder_;
  Serve serve_;
  TimePoint next_;
};

}  // namespace acmd::publisher
