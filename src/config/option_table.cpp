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
       .help = "Where the log goes. A reload opens the file anew. Leave it unset under systemd, unless your "
               "tools read that file.",
       .unset = "the journal under systemd, else /var/log/ibacm.log",
       .example = Options::kDefaultLogFile});
  add({.name = "log_level",
       .value = stored_in(&Options::log_level, syntax::log_level()),
       .help = "`0` logs errors and changes of state, `1` adds detail on requests, and `2` adds what only "
               "debugging needs. A higher number counts as `2`. Raise it while you look into a failure.",
       .written = true});
  add({.name = "lock_file",
       .value = stored_in(&Options::lock_file, path()),
       .help = "The file that holds the process ID, and whose lock keeps a second daemon from starting. "
               "Change it only where scripts look for that ID elsewhere.",
       .change = kRestart,
       .unset = "ibacm.pid in the run directory",
       .example = "/run/ibacm.pid"});
  add({.name = "umad_debug_level",
       .value = stored_in(&Options::umad_debug_level, number(0, 255)),
       .help = "Above zero, libibumad traces its calls on standard error. Raise it only to look into trouble "
               "with the SA."});
  add({.name = "metrics_listen",
       .value = stored_in(&Options::metrics_listen, syntax::listen_address()),
       .help = "Serves Prometheus metrics over HTTP. A port alone listens on 127.0.0.1. Whoever can connect "
               "can read them. Set it where Prometheus scrapes your nodes.",
       .origin = kAcmd,
       .change = kRestart});

  section = "Clients";
  add({.name = "librdmacm",
       .value = stored_in(&Options::librdmacm, choice({"auto", "kernel", "socket"})),
       .help =
           "How programs that use librdmacm reach the cache. With `kernel` they find no socket and ask the "
           "kernel, which asks the daemon with the whole question, and the SA if that fails. With `socket` "
           "they ask the daemon first, which also resolves IP addresses that IPoIB does not know. `auto` is "
           "`kernel`, unless the kernel cannot ask the daemon, as in a container; the address or hosts file "
           "has IP addresses that IPoIB does not serve; or `server_mode` is `loop` or `open`. Set `socket` "
           "for a program that needs a route or an AF_IB address from rdma_getaddrinfo().",
       .origin = kAcmd});
  add({.name = "server_mode",
       .value = stored_in(&Options::server_mode, choice({"unix", "loop", "open"})),
       .help = "The unix socket is always served. `loop` adds TCP on loopback, and `open` adds TCP on all "
               "addresses, for anyone who can reach them. With either, librdmacm uses TCP too, on a loopback "
               "port of its own. Change it only for a client that can speak nothing but TCP.",
       .change = kRestart,
       .unset = "as unix, unless server_port is set",
       .example = "unix",
       .written = true});
  add({.name = "server_port",
       .value = stored_in(&Options::server_port, number(1, 65535)),
       .help =
           "The TCP port. Setting it with no `server_mode` also serves TCP on loopback, but librdmacm is "
           "not told the port and keeps to the unix socket. Change it where another program has that port.",
       .change = kRestart,
       .unset = "6125",
       .example = "6125",
       .written = true});
  add({.name = "acme_plus_kernel_only",
       .value = stored_in(&Options::acme_plus_kernel_only, flag()),
       .help = "`yes` means `librdmacm kernel`, whatever that option says. `no` leaves the choice to it. Set "
               "it in a file that ibacm must read too.",
       .written = true});

  section = "Addresses";
  add({.name = "addr_prot",
       .value = fixed_at("acm"),
       .help = "How a name or an IP address becomes a GID. `acm` asks the other hosts' daemons by multicast, "
               "as ARP does. There is nothing else to choose.",
       .written = true});
  add({.name = "addr_fallback",
       .value = stored_in(&R::addr_fallback, syntax::fallback()),
       .help =
           "Who is asked for an address besides the other hosts' daemons. `neigh` is the kernel's IPoIB "
           "neighbour table, the first source for IP addresses on the same link. `sa` looks for a host name "
           "that no daemon answers for in the node descriptions that the SA holds. Those can be stale, and "
           "root on any host can set its own. Add `sa` where hosts without a daemon must be found by name.",
       .origin = kAcmd});
  add({.name = "addr_timeout",
       .value = stored_in(&R::addr_timeout, minutes(Zero::allowed)),
       .help = "How long a learnt address is trusted, where that is shorter than `route_refresh`. Lower it "
               "only if addresses move more often than paths change.",
       .written = true});
  add({.name = "addr_preload",
       .value = stored_in(&Options::addr_preload, choice({"none|no", "acm_hosts"})),
       .help = "`acm_hosts` reads addresses and their GIDs from `addr_data_file`. Set it for addresses that "
               "no daemon and no IPoIB interface answers for, such as those behind a router.",
       .written = true});
  add({.name = "addr_data_file",
       .value = stored_in(&Options::addr_data_file, path()),
       .help = "The hosts file for `addr_preload`."});
  add({.name = "support_ips_in_addr_cfg",
       .value = stored_in(&Options::support_ips_in_addr_cfg, flag("1", "0")),
       .help = "`0` skips the IP addresses in the address file, which is ibacm's default. Those of IPoIB "
               "interfaces are served either way. Set `0` if an old file lists addresses that the host no "
               "longer has."});

  section = "Paths";
  add({.name = "route_prot",
       .value = stored_in(&R::route_prot, choice({"sa", "acm"})),
       .help = "Where a path comes from. `sa` asks the SA. `acm` builds it from the peer's reply and the "
               "best multicast group that both hosts have joined, and so has that group's rate, MTU and SL. "
               "Choose `acm` only to spare the SA on a fabric with one SL and no QoS.",
       .written = true});
  add({.name = "loopback_prot",
       .value = stored_in(&R::loopback_prot, choice({"none", "local"})),
       .help = "Where a path to this host's own port comes from. `local` builds it from the port's "
               "attributes, except under QoS, for a limited member and on a port that needs a global route "
               "header. `none` always "
               "asks the SA: choose it if your SA gives such paths in a way of its own.",
       .written = true});
  add({.name = "route_timeout",
       .value = stored_in(&R::route_timeout, minutes(Zero::allowed)),
       .help = "How long a path is trusted, where that is shorter than `route_refresh`. Set it only if paths "
               "change more often than addresses move.",
       .written = true});
  add({.name = "route_refresh",
       .value = stored_in(&R::route_refresh, minutes(Zero::refused)),
       .help = "The lease: how long a path, a learnt address or the SA's word on QoS is trusted. Past that, "
               "it is confirmed before use. One that is used in the last quarter of that time is renewed in "
               "the background, and what nobody uses costs nothing. Lower it where a change that gives no "
               "sign must show sooner. Raise it to spare the SA on a fabric that seldom changes.",
       .origin = kAcmd});
  add({.name = "route_preload",
       .value = stored_in(&Options::route_preload, choice({"none|no", "opensm_full_v1|full_opensm_v1"})),
       .help = "`opensm_full_v1` reads each port's paths from `route_data_file`. They are served while one "
               "of them, checked once a lease, agrees with the SA. Set it to spare the SA where you already "
               "make such a file; `fabric_map` keeps itself true.",
       .written = true});
  add({.name = "route_data_file",
       .value = stored_in(&Options::route_data_file, path()),
       .help = "The route file for `route_preload`."});
  add({.name = "table_fetch",
       .value = stored_in(&R::table_fetch, flag()),
       .help = "Whether a burst of questions, as at the start of a job, becomes one request for all of the "
               "port's paths once that costs the SA less. Turn it off for an SA that drops such requests or "
               "suffers from them.",
       .origin = kAcmd});
  add({.name = "observe_only",
       .value = stored_in(&R::observe_only, flag()),
       .help = "Whether every path comes from an SA query of its own, as with no daemon, while acmd counts "
               "what its cache would have saved, and where it would have differed. Set it before you trust "
               "acmd on a new cluster, or when you suspect it.",
       .origin = kAcmd});
  add({.name = "audit_interval",
       .value = stored_in(&R::audit_interval, minutes(Zero::refused)),
       .help = "At most this often, and never twice in 30 seconds, one cache hit is compared with the SA's "
               "answer. A mismatch corrects the cache, and is logged and counted. Lower it while you are "
               "gaining trust.",
       .origin = kAcmd});
  add({.name = "sa_traps",
       .value = stored_in(&R::sa_traps, flag()),
       .help = "Subscribes to the SA's reports of ports that come and go, so that the path to a host that "
               "left goes at once and not at the end of its lease. For small fabrics only: the SA sends each "
               "event to each subscriber, and a few hundred subscribers can overwhelm OpenSM.",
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
       .help = "The service IDs that the SM's QoS policy tells apart. All others share one cached path for "
               "each destination, and with `none` all do. An ID that the policy names and this list lacks "
               "can get the wrong SL. It has no effect where the SA has QoS off. Set it where jobs use many "
               "port numbers under QoS, and you have no fabric map.",
       .origin = kAcmd,
       .unset = "under QoS, each service ID has its own path",
       .example = "0x1061144 0x10603db-0x10603dc"});
  add({.name = "qos_unhinted",
       .value = stored_in(&R::qos_unhinted, choice({"decline", "answer"})),
       .help = "What to do under QoS with a request from librdmacm that names no service ID or traffic "
               "class. `decline` makes it ask through the kernel, which names both. `answer` saves that "
               "step, and gives the SL of traffic that no rule matches. Choose it only where the kernel "
               "cannot ask the daemon and no rule matters to those programs.",
       .origin = kAcmd});

  section = "Requests to peers and the SA";
  add({.name = "timeout",
       .value = stored_in(&R::timeout, syntax::milliseconds()),
       .help = "How long each try waits for a peer, on top of the subnet's own time-out. A request to the SA "
               "has that time for each of its tries, but is sent again sooner. Raise it for an SA that takes "
               "seconds to answer.",
       .written = true});
  add({.name = "retries",
       .value = stored_in(&R::retries, number(0, 1000)),
       .help = "How many more tries an unanswered request gets. Lower it to have a name that nobody has fail "
               "sooner.",
       .written = true});
  add({.name = "resolve_depth",
       .value = stored_in(&R::resolve_depth, number(1, kMaxDepth)),
       .help =
           "How many address requests an endpoint has open at once; others wait. One that is unanswered for "
           "100 ms, or 10 ms while other hosts ask for little, stops counting, so dead names do not hold up "
           "live ones. Raise it where one host looks up thousands of names that it has not overheard.",
       .written = true});
  add({.name = "sa_depth",
       .value = stored_in(&R::sa_depth, syntax::sa_depth(kMaxDepth)),
       .help =
           "A hard limit on the requests that a port has open at the SA. Leave it unset: the number then "
           "grows while the SA keeps up, and shrinks when it is silent or busy. It is never more than 12. "
           "`1`, which ibacm's packaged file has, counts as unset: write `1!` for one request at a time.",
       .unset = "adapts to the SA",
       .example = "16"});
  add({.name = "send_depth",
       .value = stored_in(&R::send_depth, number(1, kMaxDepth)),
       .help = "How many messages to peers an endpoint has with the adapter at once; others wait. The "
               "default suits any adapter.",
       .written = true});
  add({.name = "recv_depth",
       .value = stored_in(&R::recv_depth, number(1, kMaxDepth)),
       .help = "How many buffers an endpoint keeps ready for messages from peers. A longer burst can lose "
               "some. Raise it if thousands of hosts start a job together and names take seconds.",
       .written = true});
  add({.name = "min_mtu",
       .value = stored_in(&R::min_mtu, syntax::mtu()),
       .help = "The MTU of the multicast group in which hosts ask for addresses. Every port must reach it. "
               "Hosts find each other only where they agree on it. Lower it, on all hosts, if some port has "
               "a smaller MTU.",
       .written = true});
  add({.name = "min_rate",
       .value = stored_in(&R::min_rate, syntax::rate()),
       .help =
           "The rate of the multicast group in which hosts ask for addresses. Every port must reach it. "
           "Hosts find each other only where they agree on it. `2` means 2.5. ibacm reads 28, 50, and 400 "
           "and above as 10, so those give a warning. Lower it, on all hosts, if some link is slower.",
       .written = true});

  section = "Shared multicast membership";
  add({.name = "mcast_access_group",
       .value = stored_in(&Options::mcast_access_group, syntax::group()),
       .help = "The unix group whose members may join multicast groups through the daemon. Set it where jobs "
               "use `acmctl mcast join` or libacmd's memberships.",
       .origin = kAcmd,
       .unset = "only root and the daemon's own user",
       .example = "rdma"});
  add({.name = "mcast_user_pkeys",
       .value = stored_in(&Options::mcast_user_pkeys, syntax::user_partitions()),
       .help = "Confines a user to the multicast groups of these partitions. It grants no access by itself. "
               "Set it where tenants share a host.",
       .origin = kAcmd,
       .unset = "no user is confined",
       .example = "1000 0x8001 0x8002"});

  section = "Plug-ins";
  add({.name = "provider",
       .value = stored_in(&Options::providers, syntax::providers()),
       .help =
           "acmd loads no plug-ins, and does the work of ibacm's built-in `ibacmp` on every subnet. A line "
           "that names another provider gives a warning.",
       .unset = "built in",
       .example = "ibacmp default"});
  add({.name = "provider_lib_path",
       .value = stored_in(&Options::provider_lib_path, path()),
       .help = "Where ibacm looks for plug-ins. It has no effect on acmd.",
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
