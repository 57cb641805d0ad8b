#include "config/option_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/option_syntax.h"
#include "config/words.h"

namespace acmd {
namespace {

template <class Whole, class Field>
auto& field_in(Whole& options, Field Options::*member) {
  return options.*member;
}

template <class Whole, class Field>
auto& field_in(Whole& options, Field ResolveOptions::*member) {
  return options.resolve.*member;
}

template <class T>
struct WithoutOptional {
  using Type = T;
};
template <class T>
struct WithoutOptional<std::optional<T>> {
  using Type = T;
};

// Ties a syntax to a member of Options or ResolveOptions. The member may also be an enumeration or another
// integer where the syntax has a number, and optional where the syntax is not.
template <class Field, class Owner, class T>
OptionValue stored_in(Field Owner::*member, const syntax::Syntax<T>& syntax) {
  OptionValue value{syntax.shape, syntax.accepted};
  value.read = [member, read = syntax.read](Options& options, OptionInput& input) -> Result<> {
    if constexpr (std::same_as<Field, T>) {
      return read(field_in(options, member), input);
    } else {
      T parsed{};
      Result<> result = read(parsed, input);
      if (result) field_in(options, member) = static_cast<typename WithoutOptional<Field>::Type>(parsed);
      return result;
    }
  };
  value.show = [member, show = syntax.show](const Options& options) {
    const Field& field = field_in(options, member);
    if constexpr (std::is_constructible_v<Field, std::nullopt_t> && !std::same_as<Field, T>) {
      return field ? show(static_cast<T>(*field)) : syntax::Lines{};
    } else {
      return show(static_cast<T>(field));
    }
  };
  value.copy = [member](Options& to, const Options& from) { field_in(to, member) = field_in(from, member); };
  return value;
}

// For an option with one possible value, which need not be kept.
OptionValue fixed_at(std::string_view word) {
  const auto only = syntax::choice({word});
  return {only.shape, only.accepted,
          [only](Options&, OptionInput& input) {
            unsigned ignored = 0;
            return only.read(ignored, input);
          },
          [only](const Options&) { return only.show(0); }, [](Options&, const Options&) {}};
}

std::vector<OptionSpec> make_option_table() {
  using R = ResolveOptions;
  using syntax::choice, syntax::flag, syntax::minutes, syntax::number, syntax::path, syntax::Zero;
  constexpr auto kAcmd = OptionSpec::Origin::acmd;
  constexpr auto kRestart = OptionSpec::Change::restart;
  constexpr unsigned kMaxDepth = 65536;

  std::vector<OptionSpec> table;
  std::string_view section;
  const auto add = [&](OptionSpec spec) {
    spec.section = section;
    table.push_back(std::move(spec));
  };

  section = "The daemon";
  add({.name = "log_file",
       .value = stored_in(&Options::log_file, syntax::log_target()),
       .help = "Where the log goes. A reload reopens it.",
       .unset = "the journal under systemd, else /var/log/ibacm.log",
       .example = Options::kDefaultLogFile});
  add({.name = "log_level",
       .value = stored_in(&Options::log_level, syntax::log_level()),
       .help = "`0` logs errors and changes of state, `1` adds requests, and `2` or more adds debugging.",
       .written = true});
  add({.name = "lock_file",
       .value = stored_in(&Options::lock_file, path()),
       .help = "Holds the process ID, and keeps a second daemon from starting.",
       .change = kRestart,
       .unset = "ibacm.pid in the run directory",
       .example = "/run/ibacm.pid"});
  add({.name = "umad_debug_level",
       .value = stored_in(&Options::umad_debug_level, number(0, 255)),
       .help = "Above zero, libibumad traces its calls on standard error."});
  add({.name = "metrics_listen",
       .value = stored_in(&Options::metrics_listen, syntax::listen_address()),
       .help = "Serves Prometheus metrics to anyone who can connect. A port alone means 127.0.0.1.",
       .origin = kAcmd,
       .change = kRestart});

  section = "Clients";
  add({.name = "librdmacm",
       .value = stored_in(&Options::librdmacm, choice({"auto", "kernel", "socket"})),
       .help =
           "With `kernel`, librdmacm asks the kernel, which asks the daemon and then the SA. With `socket` "
           "it asks the daemon first, which a program needs to get a route or an AF_IB address from "
           "rdma_getaddrinfo(). `auto` is `kernel`, unless the address or "
           "hosts file has IP addresses that IPoIB does not serve, or `server_mode` is `loop` or `open`.",
       .origin = kAcmd});
  add({.name = "server_mode",
       .value = stored_in(&Options::server_mode, choice({"unix", "loop", "open"})),
       .help = "`loop` adds TCP on loopback to the unix socket, and `open` TCP for anyone. Either gives "
               "librdmacm a loopback port of its own.",
       .change = kRestart,
       .unset = "as unix, unless server_port is set",
       .example = "unix",
       .written = true});
  add({.name = "server_port",
       .value = stored_in(&Options::server_port, number(1, 65535)),
       .help = "The TCP port. With no `server_mode` it adds TCP on loopback, but not for librdmacm.",
       .change = kRestart,
       .unset = "6125",
       .example = "6125",
       .written = true});
  add({.name = "acme_plus_kernel_only",
       .value = stored_in(&Options::acme_plus_kernel_only, flag()),
       .help = "`yes` forces `librdmacm kernel`.",
       .written = true});

  section = "Addresses";
  add({.name = "addr_prot",
       .value = fixed_at("acm"),
       .help = "Addresses are resolved by multicast among the daemons.",
       .written = true});
  add({.name = "addr_fallback",
       .value = stored_in(&R::addr_fallback, syntax::fallback()),
       .help = "`neigh` uses IPoIB's neighbour table first. `sa` finds hosts without a daemon by their node "
               "descriptions, which can be stale or set by any host's root.",
       .origin = kAcmd});
  add({.name = "addr_timeout",
       .value = stored_in(&R::addr_timeout, minutes(Zero::allowed)),
       .help = "A lease for learnt addresses, if shorter than `route_refresh`.",
       .written = true});
  add({.name = "addr_preload",
       .value = stored_in(&Options::addr_preload, choice({"none|no", "acm_hosts"})),
       .help = "Reads `addr_data_file`, for addresses that nobody answers for, as behind a router.",
       .written = true});
  add({.name = "addr_data_file",
       .value = stored_in(&Options::addr_data_file, path()),
       .help = "The hosts file."});
  add({.name = "support_ips_in_addr_cfg",
       .value = stored_in(&Options::support_ips_in_addr_cfg, flag("1", "0")),
       .help =
           "`0`, ibacm's default, skips the address file's IP addresses. IPoIB's are served either way."});

  section = "Paths";
  add({.name = "route_prot",
       .value = stored_in(&R::route_prot, choice({"sa", "acm"})),
       .help = "`sa` asks the SA. `acm` takes rate, MTU and SL from the best multicast group that both hosts "
               "have joined, which suits only a fabric with one SL and no QoS.",
       .written = true});
  add({.name = "loopback_prot",
       .value = stored_in(&R::loopback_prot, choice({"none", "local"})),
       .help = "`local` builds the path to the port itself, except under QoS, for a limited member or where "
               "a GRH is required. `none` asks the SA.",
       .written = true});
  add({.name = "route_timeout",
       .value = stored_in(&R::route_timeout, minutes(Zero::allowed)),
       .help = "A lease for paths, if shorter than `route_refresh`.",
       .written = true});
  add({.name = "route_refresh",
       .value = stored_in(&R::route_refresh, minutes(Zero::refused)),
       .help =
           "The lease: how long a path, a learnt address or the SA's QoS setting is used unconfirmed. Use in "
           "its last quarter renews it. A longer one spares the SA, and hides a silent change for longer.",
       .origin = kAcmd});
  add({.name = "route_preload",
       .value = stored_in(&Options::route_preload, choice({"none|no", "opensm_full_v1|full_opensm_v1"})),
       .help = "Reads `route_data_file`. Its paths are served while one, checked once a lease, agrees with "
               "the SA.",
       .written = true});
  add({.name = "route_data_file",
       .value = stored_in(&Options::route_data_file, path()),
       .help = "The route file."});
  add({.name = "table_fetch",
       .value = stored_in(&R::table_fetch, flag()),
       .help = "Turns a burst of questions into one request for all of the port's paths, once that is "
               "cheaper. Turn it off for an SA that suffers from those.",
       .origin = kAcmd});
  add({.name = "observe_only",
       .value = stored_in(&R::observe_only, flag()),
       .help = "Asks the SA for every path, and counts where the cache would have helped or differed.",
       .origin = kAcmd});
  add({.name = "audit_interval",
       .value = stored_in(&R::audit_interval, minutes(Zero::refused)),
       .help = "At most this often, and 30 seconds apart, one hit is compared with the SA's answer.",
       .origin = kAcmd});
  add({.name = "sa_traps",
       .value = stored_in(&R::sa_traps, flag()),
       .help =
           "Subscribes to reports of ports that come and go. A few hundred subscribers can overwhelm OpenSM.",
       .origin = kAcmd});

  section = "The fabric map";
  add({.name = "fabric_map",
       .value = stored_in(&Options::fabric_map, syntax::map_locations()),
       .help =
           "Where to get the map that `acmd-map` publishes, whose paths cost the SA nothing. `auto` finds a "
           "publisher on the SM's host, and changes nothing where there is none. Where the SM runs in a "
           "switch, name the publisher's port by its GUID. Several GUIDs or locations are tried in turn. "
           "Only root may be able to write to a folder.",
       .origin = kAcmd,
       .unset = "`auto`",
       .example = "0x0002c90300a1b2c1"});
  add({.name = "fabric_map_ca",
       .value = stored_in(&Options::fabric_map_ca, path()),
       .help = "A PEM file with the only certificates that may vouch for the map's servers. It is read for "
               "each new connection. Set it where those have your own authority's certificates.",
       .origin = kAcmd,
       .unset = "the system's authorities",
       .example = "/etc/ssl/certs/acmd-map-ca.pem"});
  add({.name = "fabric_map_http",
       .value = stored_in(&Options::fabric_map_http, flag()),
       .help =
           "Allows `http://` in `fabric_map`. Whoever can then pose as the server can redirect this host's "
           "traffic. Set it only on a network that users cannot reach.",
       .origin = kAcmd});

  section = "ARP and neighbour discovery";
  add({.name = "raise_neighbour_limits",
       .value = stored_in(&Options::raise_neighbour_limits, flag()),
       .help =
           "Raises the limits of the kernel's neighbour table, which holds 1,024 peers by default, to fit "
           "the host's IPoIB subnets. It never lowers them. Turn it off where only your own tools may "
           "change the kernel's settings.",
       .origin = kAcmd});
  add({.name = "arp_steering",
       .value = stored_in(&Options::arp_steering, flag()),
       .help =
           "Sends the kernel's first ARP request or neighbour solicitation only to the port that probably "
           "has "
           "the address, and to all after 200 ms of silence. It has not run on a real adapter yet. Set it on "
           "all hosts where large jobs start with a storm of broadcasts.",
       .origin = kAcmd});

  section = "Quality of service";
  add({.name = "qos_service_ids",
       .value = stored_in(&R::qos_service_ids, syntax::service_ids()),
       .help =
           "The service IDs that the SM's QoS policy tells apart. All others share a path, so a missing one "
           "can get the wrong SL. Set it where jobs use many port numbers under QoS, with no fabric map.",
       .origin = kAcmd,
       .unset = "under QoS, each service ID has its own path",
       .example = "0x1061144 0x10603db-0x10603dc"});
  add({.name = "qos_unhinted",
       .value = stored_in(&R::qos_unhinted, choice({"decline", "answer"})),
       .help = "Under QoS, librdmacm may name no service ID or traffic class. `decline` makes it ask the "
               "kernel, which names both. `answer` gives the default SL.",
       .origin = kAcmd});

  section = "Requests to peers and the SA";
  add({.name = "timeout",
       .value = stored_in(&R::timeout, syntax::milliseconds()),
       .help = "How long each try waits for a peer or the SA, plus the subnet time-out. The SA is asked "
               "again sooner within that time.",
       .written = true});
  add({.name = "retries",
       .value = stored_in(&R::retries, number(0, 1000)),
       .help = "Further tries for an unanswered request.",
       .written = true});
  add({.name = "resolve_depth",
       .value = stored_in(&R::resolve_depth, number(1, kMaxDepth)),
       .help = "Address requests that an endpoint has open at once. One stops counting after 100 ms, or 10 "
               "ms on a quiet fabric.",
       .written = true});
  add({.name = "sa_depth",
       .value = stored_in(&R::sa_depth, syntax::sa_depth(kMaxDepth)),
       .help = "Limits a port's open SA requests, which never exceed 12. ibacm's packaged `1` counts as "
               "unset: write `1!`.",
       .unset = "adapts to the SA",
       .example = "16"});
  add({.name = "send_depth",
       .value = stored_in(&R::send_depth, number(1, kMaxDepth)),
       .help = "Peer messages that an endpoint has posted at once.",
       .written = true});
  add({.name = "recv_depth",
       .value = stored_in(&R::recv_depth, number(1, kMaxDepth)),
       .help = "An endpoint's buffers for peer messages. Raise it if names take seconds in very large jobs.",
       .written = true});
  add({.name = "min_mtu",
       .value = stored_in(&R::min_mtu, syntax::mtu()),
       .help = "The MTU of the daemons' multicast group. All hosts must agree on it, and all ports reach it.",
       .written = true});
  add({.name = "min_rate",
       .value = stored_in(&R::min_rate, syntax::rate()),
       .help = "That group's rate, under the rule of `min_mtu`. `2` means 2.5. ibacm reads 28, 50, and 400 "
               "and above as 10.",
       .written = true});

  section = "Shared multicast membership";
  add({.name = "mcast_access_group",
       .value = stored_in(&Options::mcast_access_group, syntax::group()),
       .help = "The unix group that may join multicast groups through the daemon.",
       .origin = kAcmd,
       .unset = "only root and the daemon's own user",
       .example = "rdma"});
  add({.name = "mcast_user_pkeys",
       .value = stored_in(&Options::mcast_user_pkeys, syntax::user_partitions()),
       .help = "Confines a user to these partitions' groups. It grants no access.",
       .origin = kAcmd,
       .unset = "no user is confined",
       .example = "1000 0x8001 0x8002"});

  section = "Plug-ins";
  add({.name = "provider",
       .value = stored_in(&Options::providers, syntax::providers()),
       .help = "acmd loads no plug-ins. Any provider but `ibacmp` gives a warning.",
       .unset = "built in",
       .example = "ibacmp default"});
  add({.name = "provider_lib_path",
       .value = stored_in(&Options::provider_lib_path, path()),
       .help = "Has no effect.",
       .unset = "not used",
       .example = "/usr/lib/ibacm"});
  return table;
}

}  // namespace

std::string OptionSpec::text(const Options& options) const {
  const std::vector<std::string> lines = value.show(options);
  if (lines.empty()) return fmt::format("unset ({})", unset);
  return printable(fmt::format("{}", fmt::join(lines, ", ")));
}

std::span<const OptionSpec> option_table() {
  static const std::vector<OptionSpec> table = make_option_table();
  return table;
}

const OptionSpec* find_option(std::string_view name) {
  const auto table = option_table();
  const auto found =
      std::ranges::find_if(table, [&](const OptionSpec& spec) { return same_word(spec.name, name); });
  return found == table.end() ? nullptr : &*found;
}

}  // namespace acmd
