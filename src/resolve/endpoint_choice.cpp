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

// This and the next fill in `chosen`.
void choose_by_address(const Endpoints& endpoints, const Question& question, ChosenEndpoint& chosen) {
  const auto fits = [&](const Endpoint& endpoint) { return on_named_port(endpoint, question); };
  const auto choose = [&](Endpoint* endpoint, EndpointChoice why, const Address& source, Failure otherwise) {
    if (endpoint == nullptr) {
      chosen.failure = otherwise;
      return false;
    }
    chosen.for_path = chosen.for_address = endpoint;
    chosen.why = why;
    chosen.source = source;
    return true;
  };
  const auto choose_owner = [&](const Address& address, EndpointChoice why, Failure otherwise) {
    const auto* const owned = endpoints.ownership(address);
    if (owned == nullptr) return choose(nullptr, why, kNoAddress, otherwise);
    chosen.source_is_shared = owned->second.size() > 1;
    // The routing table's answer does not last. A name is given back as it was spelt.
    return choose(best_of(owned->second, question, fits), why,
                  why == EndpointChoice::routing_table ? owned->first : address, otherwise);
  };
  const Address& source = question.source;
  const Address& destination = question.destination;

  if (source.is_ip() || source.type() == Address::Type::name) {
    choose_owner(source, EndpointChoice::source, Failure::unknown_source);
    return;
  }
  if (source || question.source_lid) {
    choose(best_of(endpoints.all(), question, fits), EndpointChoice::source, source, Failure::unknown_source);
    return;
  }
  const bool by_address = destination.is_ip() || destination.type() == Address::Type::name;
  if (by_address && choose_owner(destination, EndpointChoice::own_address, Failure::none)) return;
  const bool port_named = question.port || question.interface_index != 0;
  if (destination.is_ip() && !port_named) {
    const Address* const routed = endpoints.names().ip_stack.source_for(destination);
    choose_owner(routed != nullptr ? *routed : kNoAddress, EndpointChoice::routing_table,
                 Failure::no_ip_route);
    return;
  }
  const EndpointChoice why =
      port_named || question.pkey ? EndpointChoice::port_or_pkey : EndpointChoice::by_default;
  choose(best_of(endpoints.all(), question, fits), why, source, Failure::no_endpoint);
}

// librdmacm leaves out the P_Key and the scope, which the kernel knows and will ask with.
bool is_ambiguous(const Endpoints& endpoints, const Question& question, const ChosenEndpoint& chosen) {
  const Address& source = chosen.source;
  if (source.is_ip() || source.type() == Address::Type::name) return chosen.source_is_shared;
  const auto on_its_port = [&](const auto& other) { return &other->port() == &chosen.for_path->port(); };
  return !question.pkey && std::ranges::count_if(endpoints.all(), on_its_port) > 1;
}

void choose_partition(const Endpoints& endpoints, const Question& question, ChosenEndpoint& chosen) {
  const Port* const port = &chosen.for_path->port();
  if (question.pkey && !chosen.for_path->pkey().same_partition(question.pkey)) {
    chosen.for_path = best_of(endpoints.all(), question, [&](const Endpoint& other) {
      return &other.port() == port && other.pkey().same_partition(question.pkey);
    });
    if (chosen.for_path == nullptr) {
      chosen = {Failure::no_endpoint};
      return;
    }
  }
  // Hosts are set up alike: in a partition where we have no address, the peers have none either.
  if (chosen.for_address->own().addresses().empty()) {
    Endpoint* const named = best_of(endpoints.all(), question, [&](const Endpoint& other) {
      return &other.port() == port && !other.own().addresses().empty();
    });
    if (named != nullptr) chosen.for_address = named;
  }
  if (!chosen.source.get())
    chosen.source = chosen.for_address->own().address_like(question.destination.type());
}

}  // namespace

ChosenEndpoint choose_endpoint(const Endpoints& endpoints, const Question& question) {
  ChosenEndpoint chosen;
  if (endpoints.all().empty()) {
    chosen.failure = endpoints.ports().all().empty() ? Failure::no_endpoint : Failure::port_down;
  } else {
    choose_by_address(endpoints, question, chosen);
  }
  if (chosen.for_path != nullptr && question.asker == Asker::librdmacm &&
      is_ambiguous(endpoints, question, chosen))
    chosen = {Failure::declined};
  if (chosen.for_path != nullptr) choose_partition(endpoints, question, chosen);
  return chosen;
}

}  // namespace acmd
