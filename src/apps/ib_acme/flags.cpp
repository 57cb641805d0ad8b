#include "apps/ib_acme/flags.h"

#include <absl/strings/ascii.h>
#include <getopt.h>

#include <array>
#include <cstdlib>
#include <span>

#include "base/number.h"
#include "base/text.h"

namespace acmd::acme {
namespace {

enum LongFlag : int { run_dir_flag = 256, help_flag, version_flag };

constexpr std::array<option, 4> kLongFlags{{{"run-dir", required_argument, nullptr, run_dir_flag},
                                            {"help", no_argument, nullptr, help_flag},
                                            {"version", no_argument, nullptr, version_flag},
                                            {}}};

// An optional value may also stand apart from its flag, where getopt does not look.
std::optional<std::string> optional_value(std::span<char*> words) {
  if (optarg != nullptr) return optarg;
  const auto next = static_cast<size_t>(optind);
  if (next >= words.size() || words[next][0] == '-') return std::nullopt;
  ++optind;
  return words[next];
}

Result<> set_number(char flag, std::string_view text, unsigned& number) {
  const auto parsed = parse_number<unsigned>(text);
  if (!parsed) return fail("-{} takes a number, not '{}'", flag, printable(text));
  number = *parsed;
  return {};
}

Result<> set_format(std::string_view text, Flags& flags) {
  if (text.find_first_of("inlgu") != 0) return fail("-f takes i, n, l, g or u, not '{}'", printable(text));
  flags.format = static_cast<Format>(text[0]);
  return {};
}

Result<> set_counters(const std::optional<std::string>& value, Flags& flags) {
  const std::string word = absl::AsciiStrToLower(value.value_or("row"));
  flags.counters = word.starts_with("col")   ? CounterView::column
                   : word.starts_with("all") ? CounterView::each_endpoint
                   : word == "s"             ? CounterView::source
                                             : CounterView::row;
  if (flags.counters != CounterView::row || word == "row" || set_number('P', word, flags.endpoint)) return {};
  return fail("-P takes col, all, s or a number, not '{}'", printable(word));
}

Result<> set_flag(int flag, std::span<char*> words, Flags& flags) {
  switch (flag) {
    case 'f': return set_format(optarg, flags);
    case 's': flags.sources = optarg; break;
    case 'd': flags.destinations = optarg; break;
    case 'v': flags.verify = true; break;
    case 'c': flags.no_delay = true; break;
    case 'C': return set_number('C', optarg, flags.repetitions);
    case 'P': return set_counters(optional_value(words), flags);
    case 'e':
      flags.endpoints = true;
      if (const auto number = optional_value(words)) return set_number('e', *number, flags.endpoint);
      break;
    case 'S': flags.services = optarg; break;
    case 'A':
    case 'G': flags.address_file = optional_value(words).value_or("ibacm_addr.cfg"); break;
    case 'O': flags.option_file = optional_value(words).value_or("ibacm_opts.cfg"); break;
    case 'D': flags.directory = optarg; break;
    case 'V': flags.verbose = true; break;
    case run_dir_flag: flags.run_dir = optarg; break;
    case help_flag: flags.help = true; break;
    case version_flag: flags.version = true; break;
    default: return fail("");
  }
  return {};
}

}  // namespace

Result<Flags> parse_flags(int argc, char** argv) {
  const std::span words{argv, static_cast<size_t>(argc)};
  Flags flags;
  if (const char* run_dir = std::getenv("ACMD_RUN_DIR"); run_dir != nullptr && *run_dir != '\0') {
    flags.run_dir = run_dir;
  }
  for (int flag = 0; (flag = getopt_long(argc, argv, "e::f:s:d:vcA::G::O::D:P::S:C:V", kLongFlags.data(),
                                         nullptr)) != -1;) {
    if (const auto set = set_flag(flag, words, flags); !set) return tl::unexpected(set.error());
  }
  if (flags.help || flags.version) return flags;
  // ibacm's passes over such words in silence, and scripts may count on the exit status.
  for (const char* word : words.subspan(static_cast<size_t>(optind))) {
    fmt::print(stderr, "ib_acme: '{}' belongs to no flag, and is ignored\n", printable(word));
  }
  flags.repetitions = std::max(flags.repetitions, 1U);
  const bool by_source = flags.counters == CounterView::source;
  if (by_source && !flags.sources) return fail("-P s needs -s");
  if (flags.sources && !flags.destinations && !by_source) return fail("-s needs -d, or -P s");
  if (!flags.asks_daemon() && !flags.writes_files()) return fail("give one of -d, -e, -P, -A and -O");
  return flags;
}

void print_usage() {
  fmt::print(R"(usage 1: ib_acme [-S SERVICES] [-d DESTINATIONS ...] [-e [N]] [-P [VIEW]]
Asks acmd or ibacm. A list may hold ranges, such as node[1-3,5].
  -d DESTINATIONS  resolve each to a path
  -s SOURCES       from each of these local addresses
  -f FORMAT        read -d and -s as i (IP), n (name), l (LID) or g (GID); u guesses, the default
  -c               answer from the cache only
  -v               check each path with the subnet administrator
  -C COUNT         resolve each COUNT times
  -e [N]           list all endpoints, or endpoint N (from 1)
  -P [VIEW]        show the counters: their totals in a row, or col (in a column), N (of endpoint N),
                   all (of each endpoint) or s (of the endpoint with the address of -s)
  -S SERVICES      socket paths, or hosts to reach by TCP; the default is the local daemon
  --run-dir DIR    where the local daemon's socket is; the default is $ACMD_RUN_DIR, or /run
usage 2: ib_acme [-D DIR] [-A [FILE]] [-O [FILE]] [-V]
Writes the daemon's files, in place of any that exist.
  -A [FILE]        the address file of this host, ibacm_addr.cfg by default; -G is the same
  -O [FILE]        an option file with every default, ibacm_opts.cfg by default
  -D DIR           the directory for both; the default is /etc/rdma
  -V               say what is written
Also: --help, --version
)");
}

}  // namespace acmd::acme
