// What the targets share.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace acmd::fuzz {

inline void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error{rule};
}

inline void require_printable(std::string_view text) {
  require(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }), "text is printable");
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// In memory of exactly that size, so that ASan sees a read past the end.
inline std::vector<uint8_t> exact_copy(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

// The fuzzer's input as a series of choices. Once it is used up, every choice is zero. Make no two
// choices in the arguments of one call: g++, which replays the corpus, takes those in another order than
// clang.
class Script {
 public:
  explicit Script(Bytes input) : rest_(input) {}

  bool done() const { return rest_.empty(); }
  Bytes take(size_t size) {
    const Bytes taken = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  template <std::unsigned_integral T = uint8_t>
  T number() {
    uint64_t value = 0;
    for (const uint8_t byte : take(sizeof(T))) value = value << 8 | byte;
    return static_cast<T>(value);
  }
  // For a limit of up to 256.
  uint8_t below(size_t limit) { return static_cast<uint8_t>(number() % limit); }
  bool one_in(size_t chances) { return below(chances) == chances - 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // A well-formed message gets past the first checks, which random bytes seldom do. This leaves it whole,
  // overwrites some of it, or changes its size.
  std::vector<uint8_t> damaged(Bytes message) {
    std::vector<uint8_t> bytes = exact_copy(message);
    while (one_in(4) && !bytes.empty()) {
      // Most of a MAD is padding.
      const size_t place = (one_in(2) ? number<uint16_t>() : below(128)) % bytes.size();
      store_bytes(bytes, place, take(std::min<size_t>(1 + below(8), bytes.size() - place)));
    }
    if (one_in(16)) bytes.resize(number<uint16_t>() % (bytes.size() + 64));
    return exact_copy(bytes);
  }

 private:
  Bytes rest_;
};

}  // namespace acmd::fuzz
