// acmd-map: publishes the fabric map, and looks into it.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <cstdlib>

#include "apps/acmd-map/commands.h"
#include "base/number.h"
#include "map/format/offer.h"

namespace acmd::publisher {
namespace {

constexpr int kWrongUsage = 2;

constexpr const char* kFooter = R"(Examples:
  acmd-map publish
  acmd-map status http://sm1:9126
  acmd-map show --from 12 --to fe80::2:c903:0:1

Exit status: 0 all is well, 1 it is not, 2 wrong usage. See acmd-map(8).)";

// systemd sets the variable for the unit.
std::string default_folder() {
  const char* const chosen = std::getenv("STATE_DIRECTORY");
  return chosen != nullptr ? chosen : "/var/lib/acmd-map";
}

bool take_listen(std::optional<ListenAddress>& listen, std::string_view text) {
  listen.reset();
  if (text == "none") return true;
  const size_t colon = text.rfind(':');
  listen = {.port = parse_number<uint16_t>(text.substr(colon + 1)).value_or(0)};
  if (colon == std::string_view::npos) return listen->port != 0;
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const Address address =
      Address::parse_ip(bracketed ? host.substr(1, host.size() - 2) : host).value_or(Address{});
  // Hosts can do nothing with 0.0.0.0.
  if (std::ranges::any_of(address.bytes(), std::identity{})) listen->address = address;
  return listen->port != 0 && address.type() == (bracketed ? Address::Type::ipv6 : Address::Type::ipv4);
}

// `take` says whether the text is one of `what`.
CLI::Option* add_parsed(CLI::App* command, const std::string& name, const std::string& value_name,
                        const std::string& what, const std::string& help,
                        const std::function<bool(const std::string&)>& take) {
  const auto each = [=](const std::string& text) {
    if (!take(text)) throw CLI::ValidationError{name, fmt::format("'{}' is not {}", excerpt(text), what)};
  };
  return command->add_option(name, help)->type_name(value_name)->each(each);
}

void add_access(CLI::App* command, Access& access) {
  command
      ->add_option("--port", access.port, "The port to ask from (default: the SM's, or the first active one)")
      ->type_name("DEVICE[/N]");
  command->add_option("--sa-key-file", access.key_file, "A file that holds the SA's key")->type_name("FILE");
}

void add_publish_options(CLI::App* command, PublishOptions& options) {
  add_access(command, options.access);
  command->add_option("--qos-policy", options.policy_file, "The SM's QoS policy file, or none if it has none")
      ->type_name("FILE|none");
  add_parsed(command, "--share", "PERCENT", "a whole number from 1 to 100",
             "The most that it takes of the SA's time (default: 25)", [&](std::string_view text) {
               if (text.ends_with('%')) text.remove_suffix(1);
               const unsigned percent = parse_number<unsigned>(text).value_or(0);
               options.settings.share = percent / 100.0;
               return percent >= 1 && percent <= 100;
             });
  add_parsed(command, "--partition", "PKEY", "a P_Key", "Only this partition; may be repeated",
             [&](const std::string& text) {
               return bool{options.settings.partitions.emplace_back(PKey::parse(text).value_or(PKey{}))};
             })
      ->take_all();
  add_parsed(command, "--listen", "[ADDRESS:]PORT|none", "PORT, IPV4:PORT, [IPV6]:PORT or none",
             "Where to serve the map (default: 9126)",
             [&](const std::string& text) { return take_listen(options.listen, text); });
  add_parsed(command, "--cache", "URL", "a short http:// or https:// URL with no password and no query",
             "Send hosts to this cache of the map; may be repeated",
             [&](const std::string& text) { return map::is_web_location(options.caches.emplace_back(text)); })
      ->take_all();
  command->add_flag("-v,--verbose", options.verbose, "Log each change of a port too");
}

void add_show_options(CLI::App* command, ShowOptions& options) {
  command->add_flag("--paths", options.paths, "List every path");
  const auto end_into = [](std::optional<std::pair<Gid, Lid>>& end) {
    return [&end](const std::string& text) {
      end = {Gid::parse(text).value_or(Gid{}), Lid::parse(text).value_or(Lid{})};
      return end->first || end->second;
    };
  };
  add_parsed(command, "--from", "GID|LID", "a GID or LID", "List the paths from it", end_into(options.from));
  add_parsed(command, "--to", "GID|LID", "a GID or LID", "List the paths to it", end_into(options.to));
  add_parsed(command, "--partition", "PKEY", "a P_Key", "Only this partition",
             [&](const std::string& text) { return (options.partition = PKey::parse(text)).has_value(); });
  add_parsed(command, "--service-id", "ID", "a service ID", "The paths for this service ID",
             [&](const std::string& text) {
               return (options.fields.service_id = parse_number<uint64_t>(text)).has_value();
             });
  add_parsed(command, "--qos-class", "N", "a QoS class", "The paths for this QoS class",
             [&](const std::string& text) {
               return (options.fields.qos_class = parse_number<uint16_t>(text)).value_or(UINT16_MAX) <= 0xFFF;
             });
}

int run(int argc, char** argv) {
  CLI::App app{"Computes all paths from the SA's tables, and keeps them true in files that hosts fetch.",
               "acmd-map"};
  app.set_version_flag("-V,--version", "acmd-map " ACMD_VERSION, "Print the version and exit");
  app.footer(kFooter);
  app.require_subcommand(1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Operands");
  app.get_formatter()->label("REQUIRED", "");

  std::string folder = default_folder();
  PublishOptions publishing;
  ShowOptions showing;
  unsigned samples = 100;
  bool undo = false;
  Result<bool> outcome;
  const auto add = [&](const char* name, const char* summary, const std::function<Result<bool>()>& action) {
    CLI::App* const command = app.add_subcommand(name, summary)->group("Commands");
    command->add_option("FOLDER", folder, "The map's folder (default: /var/lib/acmd-map)")->type_name("");
    return command->callback([&, command, action] {
      publishing.follows_sm = command->count("FOLDER") == 0;
      outcome = action();
    });
  };
  add_publish_options(
      add("publish", "Make the map and keep it true", [&] { return publish(folder, publishing); }),
      publishing);
  add("status", "Say whether the map in a folder or at a URL is whole and fresh", [&] {
    return status(folder, showing.json);
  })->add_flag("--json", showing.json, "Print JSON");
  CLI::App* const shows = add("show", "Print what the map holds", [&] { return show(folder, showing); });
  shows->add_flag("--json", showing.json, "Print JSON");
  add_show_options(shows, showing);
  CLI::App* const checks = add("check", "Compare a sample of the paths with the SA's",
                               [&] { return check(folder, publishing.access, samples); });
  add_access(checks, publishing.access);
  add_parsed(checks, "--samples", "N", "a number from 1 to 100000", "Paths in each partition (default: 100)",
             [&](const std::string& text) {
               samples = parse_number<unsigned>(text).value_or(0);
               return samples >= 1 && samples <= 100'000;
             });
  add("withdraw", "Stop all hosts from using the map", [&] {
    return withdraw(folder, undo);
  })->add_flag("--undo", undo, "Let the publisher make it again");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "acmd-map: {}; see 'acmd-map --help'\n", printable(error.what()));
    return kWrongUsage;
  }
  if (std::fflush(stdout) != 0) outcome = fail_errno("cannot write");
  if (!outcome) fmt::print(stderr, "acmd-map: {}\n", outcome.error());
  return outcome.value_or(false) ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace acmd::publisher

int main(int argc, char** argv) try {
  return acmd::publisher::run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "acmd-map: %s\n", error.what());
  return EXIT_FAILURE;
}
