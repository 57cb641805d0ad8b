#include <netdb.h>

#include <array>
#include <vector>

#include "apps/ib_acme/commands.h"
#include "config/host_range.h"

namespace acmd::acme {
namespace {

using Source = std::optional<std::string>;

std::optional<std::string> ip_of_host(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return std::nullopt;
  std::array<char, NI_MAXHOST> text{};
  const int error =
      getnameinfo(found->ai_addr, found->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  freeaddrinfo(found);
  const std::string_view scoped{text.data()};
  return error == 0 ? std::optional{std::string{scoped.substr(0, scoped.find('%'))}} : std::nullopt;
}

std::string failure_line(Format format, int error) {
  const char* kind = format == Format::ip ? "ip" : format == Format::name ? "name" : "path";
  return fmt::format("ib_acm_resolve_{} failed: {}", kind, std::strerror(error));
}

Result<Address> read_address(Format format, const std::string& text, bool is_source) {
  const auto unreadable = [&](const char* as_destination) {
    return fail("inet_pton error on {} address ({}): 0x0", is_source ? "source" : as_destination,
                printable(text));
  };
  if (format == Format::ip) {
    if (const auto ip = Address::parse_ip(text)) return *ip;
    return unreadable("destination");
  }
  if (format == Format::gid) {
    if (const auto gid = Gid::parse(text)) return Address{*gid};
    return unreadable("dest");
  }
  if (format == Format::lid) {
    if (const auto lid = Lid::parse(text)) return Address{*lid};
    return tl::unexpected(failure_line(format, EADDRNOTAVAIL));
  }
  if (const auto name = Address::from_name(text)) return *name;
  return tl::unexpected(failure_line(format, ENAMETOOLONG));
}

Result<acm::ResolveReply> resolve_once(Connection& daemon, const Flags& flags, const Spelling& destination,
                                       const Source& source) {
  const Format format = destination.format;
  const auto from = source ? read_address(format, *source, /*is_source=*/true) : Address{};
  const auto to = read_address(format, destination.text, /*is_source=*/false);
  if (!from || !to) return tl::unexpected(from ? to.error() : from.error());
  if (*from && from->type() != to->type()) return fail("source and destination address families don't match");
  return daemon
      .ask<acm::ResolveReply>(acm::ResolveRequest{.destination = *to,
                                                  .source = *from,
                                                  .by_path = format == Format::lid || format == Format::gid,
                                                  .no_delay = flags.no_delay})
      .map_error([format](int error) { return failure_line(format, error); });
}

void print_path(const PathRecord& path) {
  fmt::print("Path information\n  dgid: {}\n  sgid: {}\n  dlid: {}\n  slid: {}\n", path.dgid, path.sgid,
             path.dlid, path.slid);
  fmt::print("  flow label: {:#x}\n  hop limit: {}\n  tclass: {}\n  reversible: {:d}\n", path.flow_label,
             path.hop_limit, path.tclass, path.reversible);
  fmt::print("  pkey: {:#x}\n  sl: {}\n  mtu: {}\n  rate: {}\n  packet lifetime: {}\n", path.pkey.value,
             path.sl, path.mtu.value.code, path.rate.value.code, path.lifetime.value.code);
}

// The SA is asked for a path with every field of this one.
int verify_path(Connection& daemon, const PathRecord& path) {
  const auto reply =
      daemon.ask<acm::ResolveReply>(acm::ResolveRequest{.destination = Address{path.dgid},
                                                        .source = Address{path.sgid},
                                                        .destination_lid = path.dlid,
                                                        .source_lid = path.slid,
                                                        .pkey = path.pkey,
                                                        .constraints = PathConstraints::of(path),
                                                        .by_path = true,
                                                        .force_sa = true});
  fmt::print("SA verification: {}\n",
             reply ? "success" : fmt::format("failed {}", std::strerror(reply.error())));
  return reply ? 0 : kFailed;
}

int resolve_pair(Connection& daemon, const Flags& flags, const Spelling& destination, const Source& source) {
  fmt::print("Destination: {}\n", printable(destination.text));
  if (source) fmt::print("Source: {}\n", printable(*source));
  Result<acm::ResolveReply> reply;
  for (unsigned i = 0; i < flags.repetitions; ++i) {
    reply = resolve_once(daemon, flags, destination, source);
    if (!reply) fmt::print("{}\n", reply.error());
  }
  if (!reply) return kFailed;
  if (reply->source && flags.repetitions == 1) fmt::print("Source: {}\n", reply->source);
  print_path(reply->path);
  return flags.verify ? verify_path(daemon, reply->path) : 0;
}

}  // namespace

Spelling settle_format(Format format, const std::string& text) {
  if (format != Format::guess) return {format, text};
  if (Address::parse_ip(text)) return {Format::ip, text};
  if (Lid::parse(text)) return {Format::lid, text};
  if (const auto ip = ip_of_host(text)) return {Format::ip, *ip};
  return {Format::name, text};
}

int resolve_all(Connection& daemon, const Flags& flags) {
  const auto destinations = expand_host_list(flags.destinations.value_or(""));
  const auto listed = flags.sources ? expand_host_list(*flags.sources) : std::vector<std::string>{};
  if (!destinations || !listed) {
    fmt::print("Unable to parse {} argument\n", destinations ? "source" : "destination");
    fmt::print(stderr, "ib_acme: {}\n", destinations ? listed.error() : destinations.error());
    return kFailed;
  }
  std::vector<Source> sources{listed->begin(), listed->end()};
  if (sources.empty()) sources.emplace_back();

  fmt::print("Service: {}\n", daemon.name());
  int status = 0;
  for (const std::string& text : *destinations) {
    const Spelling destination = settle_format(flags.format, text);
    for (const Source& source : sources) {
      status = resolve_pair(daemon, flags, destination, source);
      fmt::print("\n");
    }
  }
  return status;
}

}  // namespace acmd::acme
