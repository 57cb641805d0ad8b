// MTU, rate and packet lifetime: each a 6-bit code, which a question qualifies with a selector.
// Codes that we do not know pass through unchanged.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/text.h"
#include "base/time.h"

namespace acmd {

struct Mtu {
  // Bytes: "2048", or "2k".
  static Result<Mtu> parse(std::string_view text);
  static std::optional<Mtu> from_bytes(unsigned bytes);
  // Zero for an unknown code.
  unsigned bytes() const { return known() ? 128U << code : 0; }
  std::string to_string() const;

  bool known() const { return code >= 1 && code <= 5; }
  unsigned magnitude() const { return bytes(); }
  bool operator==(const Mtu&) const = default;

  uint8_t code = 0;
};

// The codes are not in order of speed, so there is no operator<.
struct Rate {
  // Gb/s: "100", "2.5" or "100G".
  static Result<Rate> parse(std::string_view text);
  static std::optional<Rate> from_mbps(unsigned mbps);
  // From the width and speed codes of libibverbs: the fastest rate that such a link carries.
  static Rate of_link(unsigned width_code, unsigned speed_code);
  // The nominal rate, or zero for an unknown code.
  unsigned mbps() const;
  // "2.5 Gb/s".
  std::string to_string() const;

  bool known() const { return mbps() != 0; }
  unsigned magnitude() const { return mbps(); }
  bool operator==(const Rate&) const = default;

  uint8_t code = 0;
};

// How many packet times a port must idle after each packet to keep to a path's rate.
std::optional<unsigned> inter_packet_delay(Rate port, Rate path);

// 4.096 us times 2 to the power of the code. The subnet time-out has the same form.
struct Lifetime {
  // The code.
  static Result<Lifetime> parse(std::string_view text);
  // Codes above 31, which stand for hours and more, count as 31.
  Duration duration() const { return Duration{int64_t{4096} << (code < 31 ? code : 31)}; }
  std::string to_string() const { return human(duration()); }

  bool known() const { return code < 64; }
  unsigned magnitude() const { return code; }
  bool operator==(const Lifetime&) const = default;

  uint8_t code = 0;
};

enum class Selector : uint8_t { greater_than, less_than, exactly, best };

template <class Unit>
struct Selected {
  static Selected exactly(Unit value) { return {Selector::exactly, value}; }
  static Selected from_byte(uint8_t byte) {
    return {static_cast<Selector>(byte >> 6), Unit{static_cast<uint8_t>(byte & 0x3F)}};
  }
  // "4096", "=4096", ">40", ">=100", "<56", "<=56" or "best". The wire has no "or equal": that becomes a
  // strict bound on the neighbouring value, or "best" where every value would do.
  static Result<Selected> parse(std::string_view text);

  uint8_t byte() const {
    return static_cast<uint8_t>(static_cast<unsigned>(selector) << 6 | (value.code & 0x3F));
  }
  std::string to_string() const;

  // Whether `actual` meets this. An unknown code meets only itself and "best".
  bool accepts(Unit actual) const {
    if (selector == Selector::best) return true;
    if (selector == Selector::exactly) return actual == value;
    if (!actual.known() || !value.known()) return false;
    return selector == Selector::greater_than ? actual.magnitude() > value.magnitude()
                                              : actual.magnitude() < value.magnitude();
  }
  // The highest value that meets this and is not above `limit`.
  std::optional<Unit> highest_within(Unit limit) const;

  bool operator==(const Selected&) const = default;

  Selector selector = Selector::greater_than;
  Unit value;
};

extern template struct Selected<Mtu>;
extern template struct Selected<Rate>;
extern template struct Selected<Lifetime>;

}  // namespace acmd
