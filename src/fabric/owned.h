#pragma once

#include <memory>

namespace acmd {

template <auto kRelease>
struct Releaser {
  void operator()(auto* object) const { kRelease(object); }
};

// An object of a C library, with the function that releases it.
template <class T, auto kRelease>
using Owned = std::unique_ptr<T, Releaser<kRelease>>;

}  // namespace acmd
