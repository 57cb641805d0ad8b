#include "config/route_file.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <map>
#include <optional>

#include "config/words.h"

namespace acmd {
namespace {

constexpr size_t kUnicastLids = 0xC000;
constexpr uint8_t kMaxServiceLevel = 15;

struct BlockHeader {
  bool operator==(const BlockHeader&) const = default;

  Guid guid;
  Lid lid;
};

// Takes these words, in any letter case and however spaced, off the front of `text`.
bool take_words(std::string_view& text, std::initializer_list<std::string_view> words) {
  std::string_view rest = text;
  for (const std::string_view word : words) {
    rest = without_indentation(rest);
    if (!same_word(rest.substr(0, word.size()), word)) return false;
    rest.remove_prefix(word.size());
  }
  text = rest;
  return true;
}

// Takes the text up to the separator, and the separator, off the front of `text`.
std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return trimmed(field);
}

bool take_node_kind(std::string_view& text) {
  return take_words(text, {"Channel", "Adapter"}) || take_words(text, {"Switch"}) ||
         take_words(text, {"Router"});
}

// Channel Adapter 0x0002c90300000001, base LID 4, "node1 HCA-1", port 1
Result<BlockHeader> read_block_header(std::string_view line) {
  if (!take_node_kind(line)) return fail("a header starts with Channel Adapter, Switch or Router");
  const std::string_view guid_text = take_field(line, ',');
  const Guid guid = Guid::parse(guid_text).value_or(Guid{});
  if (!guid) return fail("{} is not a port GUID", in_quotes(guid_text));
  if (!take_words(line, {"base", "LID"})) return fail("'base LID' does not follow the GUID");
  const std::string_view lid_text = trimmed(without_comment(take_field(line, ',')));
  const Lid lid = Lid::parse(lid_text).value_or(Lid{});
  if (!lid.is_unicast()) return fail("{} is not a port's LID", in_quotes(lid_text));
  return BlockHeader{guid, lid};
}

// Even a damaged header ends the block before it: what follows is some other port's.
bool looks_like_header(std::string_view line) {
  return line.find("base LID") != std::string_view::npos || take_words(line, {"Channel"}) ||
         take_node_kind(line);
}

// "0x0004 : 0 : 4 : 7". The route has no GUID yet. Empty for an unreachable LID.
Result<std::optional<RouteEntry>> read_route_line(std::string_view line) {
  line = without_comment(line);
  const auto colons = std::ranges::count(line, ':');
  std::array<std::string_view, 4> fields;
  for (std::string_view& field : fields) field = take_field(line, ':');
  const bool unreachable = colons == 1 && same_word(fields[1], "UNREACHABLE");
  if (colons != 3 && !unreachable) return fail("expected DLID : SL : MTU : RATE, or DLID : UNREACHABLE");

  // ibacm reads a leading zero as octal, and a person as hexadecimal that lost its 0x.
  if (fields[0].starts_with('0') && parse_decimal<uint64_t>(fields[0]).value_or(0) > 7) {
    return fail("the LID {} is ambiguous: write 0x before hexadecimal, and no zero before decimal",
                in_quotes(fields[0]));
  }
  const Lid lid = Lid::parse(fields[0]).value_or(Lid{});
  if (!lid.is_unicast()) return fail("{} is not a port's LID", in_quotes(fields[0]));
  if (unreachable) return std::nullopt;

  const uint8_t sl = parse_decimal<uint8_t>(fields[1]).value_or(UINT8_MAX);
  if (sl > kMaxServiceLevel) return fail("{} is not an SL from 0 to 15", in_quotes(fields[1]));
  const Mtu mtu{parse_decimal<uint8_t>(fields[2]).value_or(0)};
  if (!mtu.known()) return fail("{} is not an MTU code from 1 to 5", in_quotes(fields[2]));
  const Rate rate{parse_decimal<uint8_t>(fields[3]).value_or(0)};
  if (rate.code < 2 || rate.code > 63)
    return fail("{} is not a rate code from 2 to 63", in_quotes(fields[3]));
  return RouteEntry{.lid = lid, .sl = sl, .mtu = mtu, .rate = rate};
}

// One pass over the file. It keeps the routes of the wanted block; with none wanted, it checks them all.
class RouteScan {
 public:
  RouteScan(TextSource source, std::optional<BlockHeader> wanted)
      : file_(std::move(source), kMaxRouteFileSize), wanted_(wanted) {}

  Parsed<std::vector<RouteEntry>> run() {
    while (const auto line = file_.next_line()) {
      const bool is_route = line->front() >= '0' && line->front() <= '9';
      // Nearly every line of a large file ends here. A header is longer than any plain route.
      if (is_route && place_ == Place::other_block && line->size() <= kPlainRoute) continue;
      if (looks_like_header(without_comment(*line))) {
        start_block(*line);
      } else if (!is_route) {
        file_.skip_line("this is neither a port's header nor a route");
      } else if (place_ == Place::before_blocks) {
        file_.skip_line("this route comes before any port's header");
      } else if (place_ == Place::read_block) {
        add_route(*line);
      }
    }
    if (!file_.failed()) check_whole();
    if (file_.failed()) routes_.clear();
    fill_in_guids();
    return {std::move(routes_), file_.take_diagnostics()};
  }

 private:
  enum class Place : uint8_t { before_blocks, other_block, read_block };
  static constexpr size_t kPlainRoute = 32;

  void start_block(std::string_view line) {
    place_ = Place::other_block;
    const auto header = read_block_header(line);
    if (!header)
      return file_.report(Severity::warning, header.error() + "; the header and its block are skipped");
    any_header_ = true;

    Guid& owner = owners_[header->lid.value];
    if (owner && owner != header->guid) {
      contested_.set(header->lid.value);
      file_.report(Severity::warning,
                   fmt::format("LID {} belongs to both {} and {}, so no route to it is used", header->lid,
                               owner, header->guid));
    }
    owner = header->guid;

    if (!wanted_) {
      seen_.reset();
      place_ = Place::read_block;
    } else if (*header == *wanted_) {
      wanted_line_ = file_.line_number();
      place_ = Place::read_block;
    } else if (header->guid == wanted_->guid) {
      lid_in_file_ = header->lid;
    }
  }

  void add_route(std::string_view line) {
    const auto parsed = read_route_line(line);
    if (!parsed) return file_.skip_line(parsed.error());
    const std::optional<RouteEntry>& route = *parsed;
    if (!route) return;
    if (seen_[route->lid.value]) {
      return file_.skip_line(fmt::format("this port already has a route to LID {}", route->lid));
    }
    seen_.set(route->lid.value);
    if (wanted_) routes_.push_back(*route);
  }

  void check_whole() {
    if (!any_header_)
      return file_.give_up(0, "it has no port's header, so it is no opensm_full_v1 route file");
    if (!wanted_) return;
    if (wanted_line_ == 0 && lid_in_file_) {
      file_.give_up(
          0, fmt::format("it is out of date and is not used: it gives port {} LID {}, but that is now {}",
                         wanted_->guid, lid_in_file_, wanted_->lid));
    } else if (wanted_line_ == 0) {
      file_.give_up(0, fmt::format("it has no block for port {} with LID {}, and is not used", wanted_->guid,
                                   wanted_->lid));
    } else if (routes_.empty()) {
      file_.report_at(wanted_line_, Severity::warning, "this port's block has no route");
    }
  }

  // Only the end of the file shows which LIDs have a header.
  void fill_in_guids() {
    std::erase_if(routes_, [&](const RouteEntry& route) { return contested_[route.lid.value]; });
    for (RouteEntry& route : routes_) route.guid = owners_[route.lid.value];
    const auto first = std::ranges::find(routes_, Guid{}, &RouteEntry::guid);
    if (first == routes_.end()) return;
    const Lid example = first->lid;
    const size_t count = std::erase_if(routes_, [](const RouteEntry& route) { return !route.guid; });
    file_.report_at(
        wanted_line_, Severity::warning,
        fmt::format("routes to LIDs that no header names are skipped: {} of them, the first to LID {}", count,
                    example));
  }

  TextFile file_;
  std::optional<BlockHeader> wanted_;
  Place place_ = Place::before_blocks;
  bool any_header_ = false;
  size_t wanted_line_ = 0;
  Lid lid_in_file_;  // Of the wanted GUID, where that is not the wanted LID.
  std::vector<Guid> owners_ = std::vector<Guid>(kUnicastLids);
  std::bitset<kUnicastLids> contested_;
  std::bitset<kUnicastLids> seen_;
  std::vector<RouteEntry> routes_;
};

std::string header_line(Guid guid, Lid lid, uint8_t port_number) {
  return fmt::format("Channel Adapter {}, base LID {}, \"\", port {}\n", guid, lid, port_number);
}

}  // namespace

Parsed<std::vector<RouteEntry>> read_route_file(TextSource source, Guid guid, Lid lid) {
  return RouteScan{std::move(source), BlockHeader{guid, lid}}.run();
}

Diagnostics check_route_file(TextSource source) {
  return RouteScan{std::move(source), std::nullopt}.run().diagnostics;
}

std::string route_file_text(std::span<const PortRoutes> ports) {
  std::string text = "# For route_preload opensm_full_v1.\n";
  std::map<std::pair<Lid, Guid>, bool> has_block;
  for (const PortRoutes& port : ports) {
    has_block[{port.lid, port.guid}] = true;
    text += "\n" + header_line(port.guid, port.lid, port.port_number) + "# LID  : SL : MTU : RATE\n";
    std::map<Lid, RouteEntry> by_lid;
    for (const RouteEntry& route : port.routes) by_lid.try_emplace(route.lid, route);
    for (const auto& [lid, route] : by_lid) {
      has_block.try_emplace({lid, route.guid}, false);
      text += fmt::format("0x{:04X} : {:<2} : {:<3} : {}\n", lid.value, route.sl, route.mtu.code,
                          route.rate.code);
    }
  }
  text += "\n# The destinations. Their kind, description and port number are not known, and are not read.\n";
  for (const auto& [port, written] : has_block) {
    if (!written) text += header_line(port.second, port.first, 1);
  }
  return text;
}

}  // namespace acmd
