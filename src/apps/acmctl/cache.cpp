// acmctl cache list and flush.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <nlohmann/json.hpp>

#include "apps/acmctl/connection.h"
#include "apps/acmctl/output.h"
#include "apps/acmctl/questions.h"
#include "apps/acmctl/rails.h"

namespace acmd {
namespace {

struct ListFlags {
  std::vector<std::string> destinations;
  bool addresses = false;
  bool paths = false;
  bool suspect = false;
  std::optional<std::string> port;
  std::optional<std::string> pkey;
};

// Keeps the entries that the flags ask for. It relies on an endpoint's addresses coming before its paths.
class CacheListing {
 public:
  CacheListing(const ListFlags& flags, const std::vector<Address>& destinations, PKey pkey, bool json)
      : flags_(flags), wanted_(destinations.begin(), destinations.end()), pkey_(pkey), json_(json) {}

  void add(Json& entry) {
    // An entry of the hosts file is on every endpoint.
    if (entry.contains("port")) {
      if (flags_.port && !names_port(*flags_.port, text_of(entry, "port"))) return;
      if (pkey_ && entry.at("partition") != pkey_.full().to_string()) return;
    }
    const std::string type = text_of(entry, "type");
    entry.erase("type");
    if (type == "address") add_address(entry);
    if (type == "path") add_path(entry);
  }

  Exit print() {
    std::ranges::sort(addresses_, {}, &Row::order);
    std::ranges::sort(paths_, {}, &Row::order);
    if (json_) {
      const std::vector<std::string> addresses = lines_of(addresses_);
      const std::vector<std::string> paths = lines_of(paths_);
      print_json_lists({{"addresses", &addresses}, {"paths", &paths}});
    } else {
      print_table({"ADDRESS", "GID", "PORT", "P_KEY", "ORIGIN", "AGE"}, addresses_);
      print_table({"DESTINATION", "LID", "NAME", "PORT", "P_KEY", "SL", "MTU", "RATE", "ORIGIN", "AGE",
                   "STATE", "ASKED WITH"},
                  paths_);
      fmt::print("{}, {}\n", count_of(addresses_.size(), "address"), count_of(paths_.size(), "path"));
    }
    return !wanted_.empty() && addresses_.empty() && paths_.empty() ? Exit::failed : Exit::ok;
  }

 private:
  static constexpr size_t kAfterNames = 1000;

  struct Row {
    // Shorter names first, so that node9 comes before node10.
    std::tuple<std::string, size_t, std::string> order;
    std::vector<TextTable::Cell> cells;
    std::string line;
  };

  static std::vector<std::string> lines_of(std::vector<Row>& rows) {
    std::vector<std::string> lines;
    lines.reserve(rows.size());
    for (Row& row : rows) lines.push_back(std::move(row.line));
    return lines;
  }

  static void print_table(std::vector<std::string> headings, std::vector<Row>& rows) {
    TextTable table{std::move(headings)};
    for (Row& row : rows) table.add(std::move(row.cells));
    table.print();
    if (!rows.empty()) fmt::print("\n");
  }

  void keep(std::vector<Row>& rows, const Json& entry, size_t rank, const std::string& name,
            std::vector<TextTable::Cell> cells) const {
    Row& row = rows.emplace_back(Row{{text_of(entry, "port") + text_of(entry, "partition"), rank, name}});
    if (json_) {
      row.line = to_line(entry);
    } else {
      row.cells = std::move(cells);
    }
  }

  void add_address(const Json& entry) {
    const std::string name = text_of(entry, "address");
    const std::string gid = text_of(entry, "gid");
    std::string& known = names_[gid];
    if (known.empty() || name.size() < known.size()) known = name;
    if (!wanted_.empty()) {
      const Address port = read_spelt("gid:" + gid);
      if (!wanted_.contains(read_spelt(name)) && !wanted_.contains(port)) return;
      wanted_ports_.insert(port);
    }
    if (flags_.suspect || (flags_.paths && !flags_.addresses)) return;
    const size_t rank = name.size() + (Address::parse_ip(name) ? kAfterNames : 0);
    keep(addresses_, entry, rank, name,
         {name, gid, text_of(entry, "port"), text_of(entry, "partition"), text_of(entry, "origin"),
          time_of(entry, "age_seconds")});
  }

  void add_path(const Json& entry) {
    const Json& path = entry.at("path");
    const std::string gid = text_of(path, "dgid");
    const Lid lid{path.at("dlid").get<uint16_t>()};
    if (!wanted_.empty()) {
      const Address port = read_spelt("gid:" + gid);
      if (!wanted_ports_.contains(port) && !wanted_.contains(port) && !wanted_.contains(Address{lid})) return;
    }
    const bool suspect = entry.at("suspect");
    if ((flags_.suspect && !suspect) || (flags_.addresses && !flags_.paths)) return;
    keep(paths_, entry, lid.value, text_of(entry, "constraints"),
         {gid,
          lid.to_string(),
          names_[gid],
          text_of(entry, "port"),
          text_of(path, "pkey"),
          text_of(path, "sl"),
          text_of(path, "mtu"),
          rate_of(path),
          text_of(entry, "origin"),
          time_of(entry, "age_seconds"),
          {(suspect ? "suspect: " : "") + text_of(entry, "reason"), suspect ? Tone::warning : Tone::plain},
          text_of(entry, "constraints")});
  }

  const ListFlags& flags_;
  absl::flat_hash_set<Address> wanted_;
  absl::flat_hash_set<Address> wanted_ports_;  // The GIDs of the wanted names.
  absl::flat_hash_map<std::string, std::string> names_;
  PKey pkey_;
  bool json_;
  std::vector<Row> addresses_;
  std::vector<Row> paths_;
};

OrStop<Exit> run_list(const ListFlags& flags, const Globals& globals) {
  const auto destinations = read_addresses(flags.destinations);
  if (!destinations) return tl::unexpected(destinations.error());
  const PKey pkey = PKey::parse(flags.pkey.value_or("")).value_or(PKey{});
  if (flags.pkey && !pkey) return stop(Exit::usage, "--pkey: write a P_Key in hex, as 0x8001");
  CacheListing listing{flags, *destinations, pkey, globals.json};
  const auto result =
      ask_daemon(globals, {{"command", "cache_list"}}, [&](Json& entry) { listing.add(entry); });
  if (!result) return tl::unexpected(result.error());
  return listing.print();
}

struct FlushFlags {
  std::vector<std::string> destinations;
  bool all = false;
};

OrStop<Exit> run_flush(const FlushFlags& flags, const Globals& globals) {
  // An empty variable in a script must not flush everything.
  if (flags.all != flags.destinations.empty()) return stop(Exit::usage, "give either destinations or --all");
  const auto destinations = read_addresses(flags.destinations);
  if (!destinations) return tl::unexpected(destinations.error());
  OrStop<ControlClient> client = ControlClient::connect(globals);
  if (!client) return tl::unexpected(client.error());

  size_t addresses = 0;
  size_t paths = 0;
  const auto count = [&](const Json& result) {
    addresses += result.at("addresses").get<size_t>();
    paths += result.at("paths").get<size_t>();
  };
  const Json request{{"command", "cache_flush"}, {"all", flags.all}};
  const OrStop<void> done =
      flags.all ? client->ask(request).map(count) : client->ask_in_batches(request, *destinations, {}, count);
  if (!done) return tl::unexpected(done.error());
  if (globals.json) {
    print_json({{"addresses", addresses}, {"paths", paths}});
  } else {
    fmt::print("Forgot {} and {}.\n", count_of(addresses, "address"), count_of(paths, "path"));
  }
  return Exit::ok;
}

void add_list_command(Command& cache) {
  Command command = cache.add("list", "List cached addresses and paths",
                              "acmctl cache list\nacmctl cache list 'node[1-4]' lid:17\n"
                              "acmctl cache list --paths --pkey 0x8001");
  const auto flags = std::make_shared<ListFlags>();
  command.operands("[DESTINATION]", flags->destinations, "Only these, written as for resolve");
  command.flag("--addresses", flags->addresses, "Only addresses");
  command.flag("--paths", flags->paths, "Only paths");
  command.flag("--suspect", flags->suspect, "Only paths that would be confirmed before use");
  command.option("--port", "DEVICE[/N]", flags->port, "Only this device or port");
  command.option("-p,--pkey", "HEX", flags->pkey, "Only this partition");
  command.on_run([flags](const Globals& globals) { return run_list(*flags, globals); });
}

void add_flush_command(Command& cache) {
  Command command = cache.add("flush", "Forget some destinations, or all",
                              "acmctl cache flush node7\nacmctl cache flush --all");
  command.describe("It needs root, or the daemon's own user.");
  const auto flags = std::make_shared<FlushFlags>();
  command.operands("[DESTINATION]", flags->destinations, kDestinationsHelp);
  command.flag("-a,--all", flags->all, "Forget everything that was learnt");
  command.on_run([flags](const Globals& globals) { return run_flush(*flags, globals); });
}

}  // namespace

void add_cache_commands(Command& root) {
  Command cache = root.add("cache", "List, flush, warm or export the cache",
                           "acmctl cache list\nacmctl cache flush node7\nacmctl cache warm 'node[1-64]'\n"
                           "acmctl cache export hosts");
  add_list_command(cache);
  add_flush_command(cache);
  add_warm_command(cache);
  add_export_command(cache);
}

}  // namespace acmd
