// Where the publisher's files go.
#pragma once

#include "map/format/head.h"

namespace acmd::publisher {

// The files that a head names. The base is empty where the version is no patch.
struct VersionFiles {
  Bytes version;
  Bytes base;
};

class MapStore {
 public:
  virtual ~MapStore() = default;

  // Stores the files, unless they are there, and then the head. After a failure the head before and its files
  // are still whole.
  virtual Result<> put(const map::Head& head, VersionFiles files) = 0;
};

}  // namespace acmd::publisher
