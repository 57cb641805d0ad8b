#include "server/clients/client_answers.h"

#include "host/resolver.h"

namespace acmd {
namespace {

std::optional<EndpointView> nth_endpoint(const Resolver& resolver, unsigned number, auto&& counts) {
  for (EndpointView& endpoint : resolver.endpoints()) {
    if (counts(endpoint) && --number == 0) return std::move(endpoint);
  }
  return std::nullopt;
}

acm::Counters counters_of(const Counters<ClientCounter>& counts) {
  static_assert(names(ClientCounter{}).size() == acm::Counters::kCount);
  acm::Counters counters;
  for (size_t i = 0; i < counters.values.size(); ++i) {
    counters.values[i] = counts[static_cast<ClientCounter>(i)];
  }
  return counters;
}

acm::Cause cause_of(Failure failure) {
  switch (failure) {
    case Failure::shutting_down: return acm::Cause::stopping;
    case Failure::no_endpoint: return acm::Cause::no_endpoint;
    case Failure::no_ip_route: return acm::Cause::no_ip_route;
    case Failure::port_down: return acm::Cause::port_down;
    case Failure::group_not_joined: return acm::Cause::group_not_joined;
    case Failure::behind_gateway:
    case Failure::no_peer_answered: return acm::Cause::no_peer_answered;
    case Failure::sa_silent: return acm::Cause::sa_silent;
    case Failure::sa_refused: return acm::Cause::sa_refused;
    case Failure::constraints_unmet: return acm::Cause::constraints_unmet;
    case Failure::not_cached: return acm::Cause::not_cached;
    default: return acm::Cause::unstated;
  }
}

// What stock ibacm answers in the same case.
acm::Status status_for(Failure failure, SaStatus sa_status) {
  switch (failure) {
    case Failure::none: return acm::Status::ok;
    case Failure::no_endpoint:
    case Failure::unknown_source:
    case Failure::no_ip_route:
    case Failure::port_down: return acm::Status::source_address;
    case Failure::bad_destination: return acm::Status::destination_address;
    case Failure::group_not_joined:
    case Failure::no_path:
    case Failure::constraints_unmet:
    case Failure::not_cached:
    case Failure::declined: return acm::Status::no_data;
    case Failure::behind_gateway:
    case Failure::no_peer_answered:
    case Failure::sa_silent: return acm::Status::timed_out;
    case Failure::over_limit: return acm::Status::no_memory;
    case Failure::shutting_down: return acm::Status::not_connected;
    case Failure::sa_refused: break;
  }
  // The SA's own code is passed on. Its general errors have none, and must not read as success.
  const auto code = static_cast<uint8_t>(static_cast<uint16_t>(sa_status) >> 8);
  return code == 0 ? acm::Status::invalid : static_cast<acm::Status>(code);
}

}  // namespace

Question question_for(const acm::ResolveRequest& request, Requester requester) {
  return {.destination = request.destination,
          .source = request.source,
          .pkey = request.pkey,
          .destination_lid = request.destination_lid,
          .source_lid = request.source_lid,
          .constraints = request.constraints,
          .no_delay = request.no_delay,
          .force_sa = request.force_sa,
          .requester = requester};
}

MultipathQuestion question_for(acm::MultipathRequest request, Requester requester) {
  return {.sources = std::move(request.sources),
          .destinations = std::move(request.destinations),
          .pkey = request.pkey,
          .path_count = request.path_count,
          .independent = request.independent,
          .constraints = request.constraints,
          .requester = requester};
}

Bytes write_answer(acm::ReplySpace buffer, uint64_t transaction, const Answer& answer, bool name_source) {
  if (answer.ok()) {
    return acm::write_reply(
        buffer, transaction,
        acm::ResolveReply{answer.path, name_source ? answer.source : Address{}, answer.port_rate});
  }
  return acm::write_failure(buffer, {acm::Opcode::resolve, transaction},
                            status_for(answer.failure, answer.sa_status), cause_of(answer.failure));
}

std::vector<uint8_t> encode_answer(uint64_t transaction, const MultipathAnswer& answer) {
  if (answer.failure != Failure::none) {
    return acm::encode_multipath_failure(transaction, status_for(answer.failure, answer.sa_status),
                                         answer.culprit, cause_of(answer.failure));
  }
  acm::MultipathReply reply{.from_multipath_record = answer.from_multipath_record};
  for (const auto& path : answer.paths) reply.paths.push_back({path.record, path.port_rate});
  return acm::encode_reply(transaction, reply);
}

std::optional<acm::Counters> read_counters(const Resolver& resolver, const acm::CountersRequest& request) {
  if (request.endpoint == 0 && !request.source) return counters_of(resolver.stats().counters);
  const auto endpoint =
      request.endpoint != 0
          ? nth_endpoint(resolver, request.endpoint, [](const EndpointView& each) { return each.usable; })
          : nth_endpoint(resolver, 1,
                         [number = resolver.endpoint_of(request.source)](const EndpointView& each) {
                           return each.number == number;
                         });
  if (!endpoint) return std::nullopt;
  return counters_of(endpoint->counters);
}

std::optional<acm::EndpointReply> describe_endpoint(const Resolver& resolver,
                                                    const acm::EndpointRequest& request) {
  const auto endpoint = nth_endpoint(resolver, request.number, [&](const EndpointView& each) {
    return each.usable && (request.port == 0 || request.port == each.id.port.number);
  });
  if (!endpoint) return std::nullopt;
  acm::EndpointReply reply{.device_guid = endpoint->device_guid,
                           .port = endpoint->id.port.number,
                           .device_ports = endpoint->device_ports,
                           .pkey = endpoint->pkey};
  for (const LocalAddress& local : endpoint->addresses) reply.addresses.push_back(local.address.to_string());
  return reply;
}

}  // namespace acmd
