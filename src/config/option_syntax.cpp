#include "config/option_syntax.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "config/words.h"

namespace acmd::syntax {
namespace {

using Shape = OptionValue::Shape;

constexpr unsigned kMaxLogLevel = 2;
constexpr unsigned kMaxTimeoutMs = 3'600'000;
// Sites write a huge number for "never", which a count of nanoseconds cannot hold.
constexpr double kNeverMinutes = 10 * 365 * 1440;
constexpr double kMsPerMinute = 60'000;
constexpr size_t kMaxPath = 4095;
constexpr size_t kMaxListItems = 1024;

// The error where the accepted values say it all.
tl::unexpected<std::string> refused() { return tl::unexpected(std::string{}); }

tl::unexpected<std::string> list_is_full() { return fail("the list is past its limit of {}", kMaxListItems); }

// A value of one word, which `parse` turns into an optional.
template <class T>
Syntax<T> one_word(std::string accepted, const auto& parse, const auto& format) {
  return {Shape::word, std::move(accepted),
          [parse = parse](T& value, OptionInput& input) -> Result<> {
            auto parsed = parse(input.words[0]);
            if (!parsed) return refused();
            value = std::move(*parsed);
            return {};
          },
          [format = format](const T& value) { return Lines{format(value)}; }};
}

std::string decimal_text(unsigned value) { return std::to_string(value); }

// The items of a list with blanks, commas or both between them.
std::vector<std::string_view> list_items(std::span<const std::string_view> words) {
  std::vector<std::string_view> items;
  for (const std::string_view word : words) {
    for (const std::string_view item : split_at(word, ',')) {
      if (!item.empty()) items.push_back(item);
    }
  }
  return items;
}

// What ibacm makes of a number: its leading digits.
unsigned leading_number(std::string_view word) {
  return parse_decimal<unsigned>(word.substr(0, word.find_first_not_of("0123456789"))).value_or(0);
}

Rate rate_as_ibacm_reads(std::string_view word) {
  constexpr std::array kKnown{5U,  10U, 14U,  20U,  25U,  30U,  40U,  56U,
                              60U, 80U, 100U, 112U, 120U, 168U, 200U, 300U};
  const unsigned gbps = leading_number(word);
  const bool known = std::ranges::find(kKnown, gbps) != kKnown.end();
  return Rate::from_mbps(gbps == 2 ? 2'500 : known ? gbps * 1'000 : 10'000).value_or(Rate{});
}

std::string split_cluster_warning(std::string_view word, const std::string& for_ibacm) {
  return fmt::format(
      "ibacm reads {} as {}, so hosts that run it join another multicast group and cannot resolve this one",
      in_quotes(word), for_ibacm);
}

Result<ServiceIdRange> parse_service_range(std::string_view item) {
  const size_t dash = item.find('-');
  const std::string_view from = item.substr(0, dash);
  const std::string_view to = dash == std::string_view::npos ? from : item.substr(dash + 1);
  for (const std::string_view end : {from, to}) {
    // OpenSM would read such a number as octal, and a person as hexadecimal.
    if (end.size() > 1 && end.front() == '0' && parse_decimal<uint64_t>(end)) {
      return fail("{} is ambiguous: write 0x before hexadecimal, and no zero before decimal", in_quotes(end));
    }
  }
  const auto first = parse_number<uint64_t>(from);
  const auto last = parse_number<uint64_t>(to);
  if (!first || !last) return refused();
  if (*first > *last) return fail("the range {} runs backwards", in_quotes(item));
  return ServiceIdRange{*first, *last};
}

Result<Account> find_account(std::string_view word, std::string_view kind, const auto& look_up) {
  const std::string name{word};
  const auto number = parse_decimal<uint32_t>(word);
  const auto id = number ? number : look_up(name);
  // The highest ID means "none" to the system.
  if (!id || *id == UINT32_MAX) return fail("this host has no {} {}", kind, in_quotes(word));
  return Account{name, *id};
}

}  // namespace

Syntax<unsigned> choice(std::vector<std::string_view> words) {
  std::string accepted;
  for (size_t i = 0; i < words.size(); ++i) {
    if (i > 0) accepted += i + 1 < words.size() ? ", " : " or ";
    accepted += fmt::format("`{}`", split_at(words[i], '|').front());
  }
  const auto parse = [words](std::string_view word) -> std::optional<unsigned> {
    for (unsigned i = 0; i < words.size(); ++i) {
      for (const std::string_view spelling : split_at(words[i], '|')) {
        if (same_word(word, spelling)) return i;
      }
    }
    return std::nullopt;
  };
  return one_word<unsigned>(accepted, parse,
                            [words](unsigned i) { return std::string{split_at(words[i], '|').front()}; });
}

Syntax<unsigned> number(unsigned least, unsigned most) {
  const auto parse = [=](std::string_view word) {
    const auto value = parse_decimal<unsigned>(word);
    return value && least <= *value && *value <= most ? value : std::nullopt;
  };
  return one_word<unsigned>(fmt::format("a whole number from {} to {}", least, most), parse, decimal_text);
}

// ibacm's packages install a file with `sa_depth 1`, so that is nobody's choice. ibacm reads `1!` as 1.
Syntax<std::optional<unsigned>> sa_depth(unsigned most) {
  const auto read = [most](std::optional<unsigned>& depth, OptionInput& input) -> Result<> {
    unsigned value = 1;
    if (input.words[0] != "1!") {
      if (Result<> result = number(1, most).read(value, input); !result) return result;
      if (value == 1)
        input.note = "1 is ibacm's default, and counts as unset; write 1! for one request at a time";
    }
    depth = input.note.empty() ? std::optional{value} : std::nullopt;
    return {};
  };
  const auto show = [](const std::optional<unsigned>& depth) {
    return depth ? Lines{depth == 1U ? "1!" : decimal_text(*depth)} : Lines{};
  };
  return {OptionValue::Shape::word, number(1, most).accepted + ", or `1!`", read, show};
}

Syntax<unsigned> log_level() {
  const auto parse = [](std::string_view word) {
    const auto level = parse_decimal<unsigned>(word);
    return level ? std::optional{std::min(*level, kMaxLogLevel)} : std::nullopt;
  };
  return one_word<unsigned>("`0`, `1` or `2`", parse, decimal_text);
}

Syntax<bool> flag(std::string_view yes, std::string_view no) {
  const auto parse = [](std::string_view word) -> std::optional<bool> {
    if (same_word(word, "yes") || same_word(word, "true") || same_word(word, "on")) return true;
    if (same_word(word, "no") || same_word(word, "false") || same_word(word, "off")) return false;
    if (const auto value = parse_number<uint64_t>(word)) return *value != 0;
    return std::nullopt;
  };
  return one_word<bool>(fmt::format("`{}` or `{}`", yes, no), parse,
                        [=](bool value) { return std::string{value ? yes : no}; });
}

Syntax<std::string> path() {
  return {
      Shape::path, "a path with no blanks",
      [](std::string& value, OptionInput& input) -> Result<> {
        const std::string_view word = input.words[0];
        if (word.size() > kMaxPath) return fail("the path is longer than {} bytes", kMaxPath);
        if (word.starts_with('~') || word.starts_with('$')) {
          return fail("{} is not expanded here: write the path in full", in_quotes(word.substr(0, 1)));
        }
        if (!word.starts_with('/')) {
          input.warning = fmt::format(
              "{} is taken for a file in the daemon's working directory, usually /: write the path in full",
              in_quotes(word));
        }
        value = word;
        return {};
      },
      [](const std::string& value) { return Lines{value}; }};
}

Syntax<std::string> log_target() {
  Syntax<std::string> target = path();
  target.accepted = "`stdout`, `stderr` or " + target.accepted;
  target.read = [read_path = target.read](std::string& value, OptionInput& input) -> Result<> {
    for (const std::string_view stream : {"stdout", "stderr"}) {
      if (!same_word(input.words[0], stream)) continue;
      value = stream;
      return {};
    }
    return read_path(value, input);
  };
  return target;
}

Syntax<Duration> milliseconds() {
  const auto parse = [](std::string_view word) -> std::optional<Duration> {
    const unsigned count = parse_decimal<unsigned>(word).value_or(0);
    if (count == 0 || count > kMaxTimeoutMs) return std::nullopt;
    return count * 1ms;
  };
  return one_word<Duration>(fmt::format("milliseconds, from 1 to {}", kMaxTimeoutMs), parse,
                            [](Duration value) { return std::to_string(value / 1ms); });
}

Syntax<std::optional<Duration>> minutes(Zero zero) {
  using Time = std::optional<Duration>;
  const auto parse = [zero](std::string_view word) -> Result<Time> {
    if (word == "-1") return Time{};
    double count = 0;
    if (word.find_first_not_of("0123456789.") != std::string_view::npos ||
        !absl::SimpleAtod({word.data(), word.size()}, &count)) {
      return refused();
    }
    if (count >= kNeverMinutes) return Time{};
    const Duration time = std::llround(count * kMsPerMinute) * 1ms;
    if (time == 0ms && zero == Zero::refused) return refused();
    return Time{time};
  };
  const auto format = [](Time time) -> std::string {
    if (!time) return "-1";
    // Six places tell milliseconds apart.
    std::string text = fmt::format("{:.6f}", static_cast<double>(*time / 1ms) / kMsPerMinute);
    text.erase(text.find_last_not_of('0') + 1);
    if (text.ends_with('.')) text.pop_back();
    return text;
  };
  return one_word<Time>(fmt::format("minutes{}, such as `10` or `0.5`, or `-1` for never",
                                    zero == Zero::refused ? " above zero" : ""),
                        parse, format);
}

Syntax<Mtu> mtu() {
  return {Shape::word, "`256`, `512`, `1024`, `2048` or `4096`",
          [](Mtu& value, OptionInput& input) -> Result<> {
            const std::string_view word = input.words[0];
            const auto parsed = Mtu::parse(word);
            if (!parsed) return refused();
            value = *parsed;
            const Mtu for_ibacm = Mtu::from_bytes(leading_number(word)).value_or(ResolveOptions{}.min_mtu);
            if (for_ibacm != value) input.warning = split_cluster_warning(word, for_ibacm.to_string());
            return {};
          },
          [](Mtu value) { return Lines{value.to_string()}; }};
}

Syntax<Rate> rate() {
  std::vector<double> gbps;
  for (uint8_t code = 0; code < 64; ++code) {
    if (Rate{code}.known()) gbps.push_back(Rate{code}.mbps() / 1000.0);
  }
  std::ranges::sort(gbps);
  return {Shape::word, fmt::format("Gb/s, one of {}", fmt::join(gbps, ", ")),
          [](Rate& value, OptionInput& input) -> Result<> {
            const std::string_view word = input.words[0];
            const auto parsed = Rate::parse(word == "2" ? "2.5" : word);
            if (!parsed) return refused();
            value = *parsed;
            const Rate for_ibacm = rate_as_ibacm_reads(word);
            if (for_ibacm != value) input.warning = split_cluster_warning(word, for_ibacm.to_string());
            return {};
          },
          [](Rate value) { return Lines{fmt::format("{}", value.mbps() / 1000.0)}; }};
}

Syntax<AddressFallback> fallback() {
  return {Shape::words, "`none`, `neigh`, `sa` or `neigh sa`",
          [](AddressFallback& value, OptionInput& input) -> Result<> {
            const std::vector<std::string_view> items = list_items(input.words);
            if (items.empty()) return refused();
            AddressFallback chosen{.neighbour = false, .sa = false};
            for (const std::string_view item : items) {
              if (same_word(item, "neigh")) {
                chosen.neighbour = true;
              } else if (same_word(item, "sa")) {
                chosen.sa = true;
              } else if (same_word(item, "both")) {
                chosen = {.neighbour = true, .sa = true};
              } else if (!same_word(item, "none") || items.size() > 1) {
                return refused();
              }
            }
            value = chosen;
            return {};
          },
          [](const AddressFallback& value) {
            if (value.neighbour) return Lines{value.sa ? "neigh sa" : "neigh"};
            return Lines{value.sa ? "sa" : "none"};
          }};
}

Syntax<std::optional<std::vector<ServiceIdRange>>> service_ids() {
  using Ranges = std::optional<std::vector<ServiceIdRange>>;
  return {Shape::list, "service IDs and ranges `FIRST-LAST`, in decimal or with `0x`, or `none`",
          [](Ranges& value, OptionInput& input) -> Result<> {
            const std::vector<std::string_view> items = list_items(input.words);
            if (items.empty()) return refused();
            const bool none = items.size() == 1 && same_word(items[0], "none");
            if (value && value->empty() != none) return fail("one line says 'none' and another lists IDs");
            std::vector<ServiceIdRange> ranges = value.value_or(std::vector<ServiceIdRange>{});
            for (size_t i = 0; !none && i < items.size(); ++i) {
              const auto range = parse_service_range(items[i]);
              if (!range) return tl::unexpected(range.error());
              if (ranges.size() == kMaxListItems) return list_is_full();
              ranges.push_back(*range);
            }
            value = std::move(ranges);
            return {};
          },
          [](const Ranges& value) {
            if (!value) return Lines{};
            Lines lines;
            for (const auto& [first, last] : *value) {
              lines.push_back(first == last ? fmt::format("{:#x}", first)
                                            : fmt::format("{:#x}-{:#x}", first, last));
            }
            return lines.empty() ? Lines{"none"} : lines;
          }};
}

Syntax<std::vector<std::string>> map_locations() {
  return {Shape::list,
          "`auto`; `none`; up to 8 GUIDs of ports, after `0x`; or up to 8 folders, by their full paths, and "
          "`https://` or `http://` URLs",
          [](std::vector<std::string>& value, OptionInput& input) -> Result<> {
            constexpr size_t kMaxLocations = 8;
            std::vector<std::string> locations = value;
            for (const std::string_view item : list_items(input.words)) {
              const size_t mark = item.find("://");
              const std::string scheme = absl::AsciiStrToLower(std::string{item.substr(0, mark)});
              if (item.size() > kMaxPath) return fail("a location is longer than {} bytes", kMaxPath);
              if (locations.size() == kMaxLocations) return fail("there are too many locations");
              if (scheme == "auto" || scheme == "none") {
                if (mark != std::string_view::npos) return refused();
                locations.push_back(scheme);
              } else if (item.starts_with('/') ||
                         (item.starts_with("0x") && Guid::parse(item).value_or(Guid{}))) {
                locations.emplace_back(item);
              } else if (item.find_first_of("@?") != std::string_view::npos) {
                return fail("a URL can have no password and no query, since every user may see it");
              } else if (mark != std::string_view::npos && item.size() > mark + 3 &&
                         (scheme == "https" || scheme == "http")) {
                locations.push_back(scheme + std::string{item.substr(mark)});
              } else {
                return refused();
              }
            }
            if (locations == value) return refused();
            const auto guids = std::ranges::count_if(
                locations, [](const std::string& each) { return each.starts_with("0x"); });
            const auto words = std::ranges::count(locations, "auto") + std::ranges::count(locations, "none");
            if ((words > 0 && locations.size() > 1) || (guids > 0 && guids < std::ssize(locations)))
              return fail("auto, none, GUIDs and locations cannot be mixed");
            value = std::move(locations);
            return {};
          },
          [](const std::vector<std::string>& value) { return value; }};
}

Syntax<std::optional<Account>> group() {
  return {Shape::word, "a group's name or number",
          [](std::optional<Account>& value, OptionInput& input) -> Result<> {
            const auto account = find_account(input.words[0], "group", input.accounts.group);
            if (!account) return tl::unexpected(account.error());
            value = *account;
            return {};
          },
          [](const std::optional<Account>& value) { return value ? Lines{value->name} : Lines{}; }};
}

Syntax<std::vector<UserPartitions>> user_partitions() {
  return {Shape::list, "a user's name or number, and then P_Keys in hexadecimal",
          [](std::vector<UserPartitions>& value, OptionInput& input) -> Result<> {
            const std::vector<std::string_view> items = list_items(input.words.subspan(1));
            if (items.empty()) return refused();
            const auto user = find_account(input.words[0], "user", input.accounts.user);
            if (!user) return tl::unexpected(user.error());
            const auto known =
                std::ranges::find(value, user->id, [](const auto& each) { return each.user.id; });
            UserPartitions entry = known == value.end() ? UserPartitions{*user} : *known;
            for (const std::string_view item : items) {
              const auto pkey = read_pkey(item);
              if (!pkey) return tl::unexpected(pkey.error());
              if (std::ranges::count(entry.pkeys, pkey->full()) == 0) entry.pkeys.push_back(pkey->full());
              if (entry.pkeys.size() > kMaxListItems) return list_is_full();
            }
            if (known != value.end()) {
              *known = std::move(entry);
            } else {
              if (value.size() == kMaxListItems) return list_is_full();
              value.push_back(std::move(entry));
            }
            return {};
          },
          [](const std::vector<UserPartitions>& value) {
            Lines lines;
            for (const auto& [user, pkeys] : value) {
              lines.push_back(user.name);
              for (const PKey pkey : pkeys) lines.back() += " " + pkey.to_string();
            }
            return lines;
          }};
}

Syntax<std::optional<ListenAddress>> listen_address() {
  using Listen = std::optional<ListenAddress>;
  const auto parse = [](std::string_view word) -> Result<Listen> {
    if (same_word(word, "off")) return Listen{};
    const size_t colon = word.rfind(':');
    const bool bare = colon == std::string_view::npos;
    std::string_view host = bare ? "127.0.0.1" : word.substr(0, colon);
    if (same_word(host, "localhost")) host = "127.0.0.1";
    // Without brackets, the port could as well be the end of an IPv6 address.
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    const auto address = Address::parse_ip(bracketed ? host.substr(1, host.size() - 2) : host);
    const uint16_t port = parse_decimal<uint16_t>(bare ? word : word.substr(colon + 1)).value_or(0);
    if (!address || port == 0 || bracketed != (address->type() == Address::Type::ipv6)) return refused();
    return Listen{{*address, port}};
  };
  return one_word<Listen>("`off`, `PORT`, `IPV4:PORT` or `[IPV6]:PORT`", parse,
                          [](const Listen& value) { return value ? value->to_string() : "off"; });
}

Syntax<std::vector<ProviderLine>> providers() {
  return {Shape::list, "a name, and then `default` or a subnet prefix",
          [](std::vector<ProviderLine>& value, OptionInput& input) -> Result<> {
            if (input.words.size() != 2) return refused();
            const ProviderLine line{std::string{input.words[0]}, parse_number<uint64_t>(input.words[1])};
            if (!line.subnet_prefix && !same_word(input.words[1], "default")) return refused();
            if (value.size() == kMaxListItems) return list_is_full();
            if (!same_word(line.name, "ibacmp")) {
              input.warning =
                  fmt::format("the plug-in {} is not loaded: acmd loads none, and serves every subnet itself",
                              in_quotes(line.name));
            }
            value.push_back(line);
            return {};
          },
          [](const std::vector<ProviderLine>& value) {
            Lines lines;
            for (const auto& [name, prefix] : value) {
              lines.push_back(prefix ? fmt::format("{} {:#018x}", name, *prefix) : name + " default");
            }
            return lines;
          }};
}

}  // namespace acmd::syntax
