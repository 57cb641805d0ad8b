// The requests "cache_list" and "cache_flush".
#pragma once

#include "control/call.h"

namespace acmd {

class Resolver;

class CacheCalls {
 public:
  explicit CacheCalls(Resolver& resolver) : resolver_(resolver) {}

  void list(ControlCall& call);
  void flush(ControlCall& call);

 private:
  class Listing;

  Resolver& resolver_;
};

}  // namespace acmd
