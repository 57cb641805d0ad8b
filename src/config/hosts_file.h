// The hosts file of `addr_preload acm_hosts`: lines of "address GID".
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "config/entries.h"
#include "config/text_file.h"

namespace acmd {

inline constexpr uint64_t kMaxHostsFileSize = 64 << 20;
inline constexpr size_t kMaxHostEntries = 500'000;

// A bad line gets a warning and is skipped. Each address comes once: of two GIDs for it, the later counts.
Parsed<std::vector<HostEntry>> read_hosts_file(TextSource source);

// Leaves out what would not read back, such as a peer's name with a blank in it.
std::string hosts_file_text(std::span<const HostEntry> entries);

}  // namespace acmd
