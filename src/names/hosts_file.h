#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "base/time.h"
#include "config/entries.h"
#include "names/address_table.h"

namespace acmd {

// What the hosts file says, and when it was written.
class HostsFile {
 public:
  void load(std::vector<HostEntry> lines, TimePoint written) {
    lists_ips_ = std::ranges::any_of(lines, [](const HostEntry& line) { return line.address.is_ip(); });
    lines_ = AddressTable<HostEntry>{std::move(lines)};
    written_ = written;
  }

  const AddressTable<HostEntry>& lines() const { return lines_; }
  TimePoint written() const { return written_; }
  bool lists_ips() const { return lists_ips_; }

 private:
  AddressTable<HostEntry> lines_;
  TimePoint written_;
  bool lists_ips_ = false;
};

}  // namespace acmd
