// The few of OpenSM's options that the publisher needs, read as OpenSM reads them. NVIDIA's SM has the same.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ib/ids.h"

namespace acmd::opensm {

// Each is empty where it is not set.
struct Options {
  // The words of /proc/PID/cmdline, each ended by a zero byte.
  static Options from_arguments(std::string_view words);
  static Options from_file(std::string_view text);
  bool operator==(const Options&) const = default;

  std::optional<std::string> config_file;
  std::optional<std::string> policy_file;  // "" for none.
  std::optional<uint64_t> sa_key;
  std::optional<Guid> guid;
  std::optional<std::string> routing_engines;
};

// Whether any of them gives each pair an SL of its own, against credit loops.
bool choose_sls(std::string_view routing_engines);

}  // namespace acmd::opensm
