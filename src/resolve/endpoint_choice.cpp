#include "resolve/endpoint_choice.h"

#include <algorithm>
#include <tuple>

namespace acmd {
namespace {

bool on_named_port(const Endpoint& endpoint, const Question& question) {
  const PortInfo& port = endpoint.port().info();
  const Address& source = question.source;
  return (!question.port || *question.port == port.id) &&
         (!question.source_lid || port.has_lid(question.source_lid)) &&
         (source.type() != Address::Type::gid || port.has_gid(source.gid())) &&
         (source.type() != Address::Type::lid || port.has_lid(source.lid())) &&
         (question.interface_index == 0 ||
          std::ranges::count(endpoint.own().addresses(), question.interface_index,
                             &LocalAddress::interface_index) != 0);
}

bool suits_better(const Endpoint& one, const Endpoint& other, const Question& question) {
  const auto merit = [&](const Endpoint& endpoint) {
    const Address& destination = question.destination;
    return std::tuple{question.pkey && endpoint.pkey().same_partition(question.pkey), endpoint.usable(),
                      destination.type() == Address::Type::gid &&
                          destination.gid().prefix == endpoint.port().info().gid.prefix,
                      endpoint.own().address_like(Address::Type::name).type() == Address::Type::name,
                      !endpoint.own().addresses().empty()};
  };
  return merit(one) > merit(other);
}

// Of the candidates that `allowed` lets through, the first of those that suit the question best.
Endpoint* best_of(const auto& candidates, const Question& question, auto&& allowed) {
  Endpoint* best = nullptr;
  for (const auto& candidate : candidates) {
    if (allowed(*candidate) && (best == nullptr || suits_better(*candidate, *best, question)))
      best = &*candidate;
  }
  return best;
}

ChosenEndpoint choose_by_address(const Endpoints& endpoints, const Question& question) {
  const auto among = [&](const auto& candidates, EndpointChoice why, const Address& source,
                         Failure otherwise) {
    Endpoint* const best =
        best_of(candidates, question, [&](const Endpoint& each) { return on_named_port(each, question); });
    return best == nullptr ? ChosenEndpoint{otherwise}
                           : ChosenEndpoint{Failure::none, best, best, why, source};
  };
  const Address& source = question.source;
  const Address& destination = question.destination;

  if (source.needs_lookup())
    return among(endpoints.owners(source), EndpointChoice::source, source, Failure::unknown_source);
  if (source || question.source_lid)
    return among(endpoints.all(), EndpointChoice::source, source, Failure::unknown_source);
  if (destination.needs_lookup()) {
    const ChosenEndpoint own =
        among(endpoints.owners(destination), EndpointChoice::own_address, destination, {});
    if (own.for_path != nullptr) return own;
  }
  const bool port_named = question.port || question.interface_index != 0;
  if (destination.is_ip() && !port_named) {
    // The routing table's answer does not last, so the source is our own copy of it.
    const Address* const routed = endpoints.names().ip_stack.source_for(destination);
    const auto* const owned = endpoints.ownership(routed != nullptr ? *routed : kNoAddress);
    if (owned == nullptr) return {Failure::no_ip_route};
    return among(owned->second, EndpointChoice::routing_table, owned->first, Failure::no_ip_route);
  }
  const EndpointChoice why =
      port_named || question.pkey ? EndpointChoice::port_or_pkey : EndpointChoice::by_default;
  return among(endpoints.all(), why, source, Failure::no_endpoint);
}

// librdmacm leaves out the P_Key and the scope, which the kernel knows and will ask with.
bool is_ambiguous(const Endpoints& endpoints, const Question& question, const ChosenEndpoint& chosen) {
  if (chosen.source.get().needs_lookup()) return endpoints.owners(chosen.source).size() > 1;
  const auto on_its_port = [&](const auto& other) { return &other->port() == &chosen.for_path->port(); };
  return !question.pkey && std::ranges::count_if(endpoints.all(), on_its_port) > 1;
}

}  // namespace

ChosenEndpoint choose_endpoint(const Endpoints& endpoints, const Question& question) {
  if (endpoints.is_shut_down()) return {Failure::shutting_down};
  if (endpoints.all().empty())
    return {endpoints.ports().all().empty() ? Failure::no_endpoint : Failure::port_down};
  ChosenEndpoint chosen = choose_by_address(endpoints, question);
  if (chosen.for_path == nullptr) return chosen;
  if (question.asker == Asker::librdmacm && is_ambiguous(endpoints, question, chosen))
    return {Failure::declined};

  const auto on_same_port = [&, port = &chosen.for_path->port()](auto&& allowed) {
    return best_of(endpoints.all(), question,
                   [&](const Endpoint& other) { return &other.port() == port && allowed(other); });
  };
  const auto in_partition = [&](const Endpoint& other) { return other.pkey().same_partition(question.pkey); };
  if (question.pkey && !in_partition(*chosen.for_path)) chosen.for_path = on_same_port(in_partition);
  if (chosen.for_path == nullptr) return {Failure::no_endpoint};
  // Hosts are set up alike: in a partition where we have no address, the peers have none either.
  const auto has_address = [](const Endpoint& other) { return !other.own().addresses().empty(); };
  if (Endpoint* const named = has_address(*chosen.for_address) ? nullptr : on_same_port(has_address))
    chosen.for_address = named;
  if (!chosen.source.get())
    chosen.source = chosen.for_address->own().address_like(question.destination.type());
  return chosen;
}

}  // namespace acmd
