#include "config/hosts_file.h"

#include <absl/container/flat_hash_map.h>

#include "config/words.h"

namespace acmd {
namespace {

constexpr size_t kHostFields = 2;

bool is_port_gid(Gid gid) { return gid.guid && !gid.is_multicast(); }

Result<HostEntry> read_host_entry(std::span<const std::string_view> words) {
  if (words.size() < kHostFields) {
    return fail("expected ADDRESS GID with a blank between them, such as 'node1 fe80::2:c903:0:1'");
  }
  const auto address = read_address(words[0]);
  if (!address) return tl::unexpected(address.error());
  const auto gid = Gid::parse(words[1]);
  if (!gid && Gid::parse(words[0])) {
    return fail("{} is not a GID: the address comes first, and the GID second", in_quotes(words[1]));
  }
  if (!gid) return fail("{} is not a GID such as fe80::2:c903:0:1", in_quotes(words[1]));
  if (!is_port_gid(*gid)) return fail("no port can have the GID {}", *gid);
  return HostEntry{*address, *gid};
}

}  // namespace

Parsed<std::vector<HostEntry>> read_hosts_file(TextSource source) {
  TextFile file{std::move(source), kMaxHostsFileSize};
  std::vector<HostEntry> entries;
  absl::flat_hash_map<Address, uint32_t> index_of;
  while (const auto line = file.next_line()) {
    const std::vector<std::string_view> words = split_words(without_comment(*line));
    const auto entry = read_host_entry(words);
    if (!entry) {
      file.skip_line(entry.error());
      continue;
    }
    if (words.size() > kHostFields) file.ignore_rest(words[kHostFields]);
    const auto [known, is_new] = index_of.try_emplace(entry->address, static_cast<uint32_t>(entries.size()));
    if (is_new && entries.size() == kMaxHostEntries) {
      file.give_up(file.line_number(),
                   fmt::format("the file is past the limit of {} addresses", kMaxHostEntries));
    } else if (is_new) {
      entries.push_back(*entry);
    } else if (const Gid earlier = std::exchange(entries[known->second].gid, entry->gid);
               earlier != entry->gid) {
      file.report(Severity::warning, fmt::format("an earlier line gives {} the GID {}; this line counts",
                                                 entry->address, earlier));
    }
  }
  if (file.failed()) entries.clear();
  return {std::move(entries), file.take_diagnostics()};
}

std::string hosts_file_text(std::span<const HostEntry> entries) {
  std::string text = "# For addr_preload acm_hosts. Each line is ADDRESS GID.\n";
  for (const auto& [address, gid] : entries) {
    const std::string word = address.to_string();
    if (read_address(word) == address && is_port_gid(gid)) text += fmt::format("{} {}\n", word, gid);
  }
  return text;
}

}  // namespace acmd
