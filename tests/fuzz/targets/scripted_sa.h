// An SA that answers when, and as wrongly as, a script says.
#pragma once

#include <cstdint>
#include <vector>

#include "base/log.h"
#include "ib/mad.h"
#include "ib/port.h"
#include "tests/fuzz/targets/support.h"

namespace acmd::fuzz {

// The fabric has 256 hosts. The code under test runs on host 0.
inline Gid gid_of_host(uint8_t host) { return {0xFE80000000000000, Guid{0x100U + host}}; }
inline Lid lid_of_host(uint8_t host) { return {static_cast<uint16_t>(host + 2)}; }
PortInfo own_port();

// Mostly one of a few, so that events meet.
inline uint8_t some_host(Script& script) { return script.one_in(8) ? script.number() : script.below(4); }
inline Duration some_time(Script& script) {
  return script.pick<Duration>({1ms, 30ms, 500ms, 3s, 20s, 11min});
}

// Formats every line, and requires that it is printable.
Log checking_log(const Scheduler& scheduler);

class ScriptedSa {
 public:
  void on_request(Bytes message);
  bool has_request() const { return !requests_.empty(); }

  // The answer to one of the open requests, perhaps damaged. It may be answered again.
  std::vector<uint8_t> answer(Script& script);
  std::vector<uint8_t> report(Script& script);

 private:
  std::vector<std::vector<uint8_t>> requests_;
};

}  // namespace acmd::fuzz
