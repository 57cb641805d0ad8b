#include <fmt/format.h>

#include <array>
#include <limits>
#include <utility>

#include "apps/ib_acme/commands.h"

namespace acmd::acme {
namespace {

// The protocol has one byte for the number of an endpoint, and one for that of a port.
constexpr unsigned kLastNumber = std::numeric_limits<uint8_t>::max();

constexpr std::array<std::string_view, acm::Counters::kCount> kCounterLabels{
    "Error Count",      "Resolve Count",     "No Data",          "Addr Query Count",
    "Addr Cache Count", "Route Query Count", "Route Cache Count"};

Result<acm::Counters, int> counters_of_endpoint(Connection& daemon, unsigned number) {
  if (number > kLastNumber) return tl::unexpected(EADDRNOTAVAIL);
  return daemon.ask<acm::Counters>(acm::CountersRequest{.endpoint = static_cast<uint8_t>(number)});
}

Result<acm::Counters, int> counters_of_source(Connection& daemon, const Flags& flags) {
  const auto [format, text] = settle_format(flags.format, flags.sources.value_or(""));
  if (format != Format::ip && format != Format::name) {
    fmt::print("Unsupported src_type {}\n", static_cast<int>(format));
    return tl::unexpected(EINVAL);
  }
  if (flags.verbose)
    fmt::print("query_perf_{}: src_addr {}\n", format == Format::ip ? "ip" : "name", printable(text));
  const auto source = format == Format::ip ? Address::parse_ip(text) : Address::from_name(text);
  if (!source) {
    if (format == Format::ip) fmt::print("inet_pton error on src address ({}): 0x0\n", printable(text));
    return tl::unexpected(EINVAL);
  }
  auto counters = daemon.ask<acm::Counters>(acm::CountersRequest{.source = *source});
  if (!counters) fmt::print("ib_acm_query_perf failed: {}\n", std::strerror(counters.error()));
  return counters;
}

void print_counter_row(const Connection& daemon, const acm::Counters& counters, bool& headed) {
  if (!std::exchange(headed, true)) fmt::print("svc,{}\n", fmt::join(kCounterLabels, ","));
  fmt::print("{},{}\n", daemon.name(), fmt::join(counters.values, ","));
}

// Endpoints are numbered apart for each port number, so one number can give several rows.
bool print_endpoint_rows(Connection& daemon, unsigned number, bool& headed) {
  bool found = false;
  for (unsigned port = 1, ports = kLastNumber; number <= kLastNumber && port <= ports; ++port) {
    const auto endpoint = daemon.ask<acm::EndpointReply>(
        acm::EndpointRequest{.number = static_cast<uint8_t>(number), .port = static_cast<uint8_t>(port)});
    if (!endpoint) continue;
    found = true;
    ports = endpoint->device_ports;
    if (!std::exchange(headed, true)) fmt::print("svc,guid,port,pkey,ep_index,prov,addr_0,addresses\n");
    fmt::print("{},{:#018x},{},{:#06x},{},{}", daemon.name(), endpoint->device_guid.value, endpoint->port,
               endpoint->pkey.value, number, printable(endpoint->provider));
    for (const std::string& address : endpoint->addresses) fmt::print(",{}", printable(address));
    fmt::print("\n");
  }
  return found;
}

}  // namespace

void show_counters(Connection& daemon, const Flags& flags, bool& headed) {
  if (flags.counters == CounterView::each_endpoint) {
    for (unsigned number = 1; const auto counters = counters_of_endpoint(daemon, number); ++number) {
      print_counter_row(daemon, *counters, headed);
    }
    return;
  }
  const auto counters = flags.counters == CounterView::source ? counters_of_source(daemon, flags)
                                                              : counters_of_endpoint(daemon, flags.endpoint);
  if (!counters) {
    fmt::print("{}: Failed to query perf data: {}\n", daemon.name(), std::strerror(counters.error()));
  } else if (flags.counters == CounterView::column) {
    fmt::print("{}\n", daemon.name());
    for (size_t i = 0; i < kCounterLabels.size(); ++i)
      fmt::print("{} : {}\n", kCounterLabels[i], counters->values[i]);
  } else {
    print_counter_row(daemon, *counters, headed);
  }
}

void show_endpoints(Connection& daemon, const Flags& flags, bool& headed) {
  if (flags.endpoint == 0) {
    for (unsigned number = 1; print_endpoint_rows(daemon, number, headed);) ++number;
  } else if (!print_endpoint_rows(daemon, flags.endpoint, headed)) {
    fmt::print(" Endpoint {} is not available\n", flags.endpoint);
  }
}

}  // namespace acmd::acme
