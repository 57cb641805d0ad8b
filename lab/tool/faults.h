// Rules that drop, delay, repeat, refuse or cut messages.
#pragma once

#include <random>

#include "tool/fabric.h"
#include "tool/words.h"

namespace lab {

enum Traffic : unsigned { to_sa = 1, from_sa = 2, peer = 4, probe = 8, probe_reply = 16 };

struct Fate {
  unsigned copies = 1;
  std::chrono::milliseconds delay{};
  std::optional<uint16_t> refusal;  // The status to answer with, in the SA's place.
  std::optional<size_t> cut;        // The bytes of a table to keep.
};

class Faults {
 public:
  // `action` is the command: drop, duplicate, delay, refuse or cut.
  void add(std::string_view action, Words& words, Fabric& fabric);
  void clear() { rules_.clear(); }
  // Peer traffic and probes are judged for each receiver, `other`.
  Fate judge(Traffic traffic, const Host& host, const Host* other, View mad);

 private:
  struct Rule {
    unsigned traffic;
    const Host* host;
    std::optional<uint16_t> attribute;
    std::optional<uint8_t> method;
    uint64_t percent, uses_left;
    std::mt19937 dice;
    Fate effect;
  };

  std::vector<Rule> rules_;
};

}  // namespace lab
