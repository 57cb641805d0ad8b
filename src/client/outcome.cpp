#include "client/outcome.h"

#include "protocol/spelling.h"

namespace acmd::client {
namespace {

Problem problem_of_status(acm::Status status) {
  switch (status) {
    case acm::Status::no_memory: return {ACMD_OVER_LIMIT};
    case acm::Status::no_data: return {ACMD_NO_PATH};
    case acm::Status::not_connected: return {ACMD_PORT_DOWN};
    case acm::Status::timed_out: return {ACMD_NO_ANSWER};
    case acm::Status::source_address:
    case acm::Status::source_type: return {ACMD_BAD_SOURCE};
    case acm::Status::destination_address:
    case acm::Status::destination_type: return {ACMD_BAD_DESTINATION};
    case acm::Status::invalid:
    case acm::Status::ok: break;
  }
  return {ACMD_REFUSED, fmt::format("the request was refused with status {}", static_cast<unsigned>(status))};
}

Problem problem_of_failure(const acm::FailureReply& failure) {
  switch (failure.cause) {
    case acm::Cause::no_endpoint:
      return {ACMD_BAD_SOURCE, "this host has no endpoint on that port or partition"};
    case acm::Cause::no_ip_route:
      return {ACMD_BAD_SOURCE, "the route to that address is not over InfiniBand"};
    case acm::Cause::port_down: return {ACMD_PORT_DOWN};
    case acm::Cause::group_not_joined:
      return {ACMD_PORT_DOWN, "the daemon has not yet joined the group in which it asks other hosts"};
    case acm::Cause::no_peer_answered: return {ACMD_NO_ANSWER, "no host answered to that address"};
    case acm::Cause::sa_silent: return {ACMD_NO_ANSWER, "the SA did not answer"};
    case acm::Cause::sa_refused: return {ACMD_REFUSED, "the SA refused the query"};
    case acm::Cause::constraints_unmet: return {ACMD_NO_PATH, "the path does not meet the constraints"};
    case acm::Cause::not_cached: return {ACMD_NO_PATH, "the path is not cached yet"};
    default: return problem_of_status(failure.status);
  }
}

}  // namespace

Outcome::Outcome(acmd_kind of_kind, void* with_context)
    : acmd_result{
          .kind = of_kind, .status = ACMD_OK, .message = acmd_strerror(ACMD_OK), .context = with_context} {}

void Outcome::set_address(std::string_view text) {
  address_ = text;
  address = address_.c_str();
}

void Outcome::set(const Problem& problem) {
  status = problem.status;
  sa_status = problem.sa_status;
  message_ = problem.message;
  message = message_.empty() ? acmd_strerror(status) : message_.c_str();
}

void Outcome::set(const acm::Reply& reply) {
  if (const auto* failure = std::get_if<acm::FailureReply>(&reply)) {
    set(problem_of_failure(*failure));
    if (failure->culprit) set_address(spell(failure->culprit));
  } else if (const auto* one = std::get_if<acm::ResolveReply>(&reply)) {
    add_path(one->path, one->port_rate);
    if (one->source) {
      source_ = spell(one->source);
      source = source_.c_str();
    }
  } else if (const auto* many = std::get_if<acm::MultipathReply>(&reply)) {
    for (const auto& path : many->paths) add_path(path.record, path.port_rate);
    if (!many->from_multipath_record) flags |= ACMD_INDEPENDENCE_UNCHECKED;
    if (many->paths.empty()) set(Problem{ACMD_NO_PATH});
  }
}

void Outcome::set(const MemberRecord& record) {
  group_ = {.qkey = record.qkey,
            .flow_label = record.flow_label,
            .rate_mbps = record.rate.value.mbps(),
            .mtu_bytes = record.mtu.value.bytes(),
            .mlid = record.mlid.value,
            .pkey = record.pkey.value,
            .join_state = record.join_state.bits,
            .sl = record.sl,
            .tclass = record.tclass,
            .hop_limit = record.hop_limit,
            .scope = record.scope,
            .rate = record.rate.value.code,
            .mtu = record.mtu.value.code,
            .lifetime = record.lifetime.value.code};
  record.mgid.store(group_.mgid);
  record.port_gid.store(group_.port_gid);
  group = &group_;
}

void Outcome::add_path(const PathRecord& record, Rate port_rate) {
  const auto delay = inter_packet_delay(port_rate, record.rate.value);
  acmd_path& path = *owned_paths_.emplace_back(std::make_unique<acmd_path>());
  path = {.service_id = record.service_id,
          .flow_label = record.flow_label,
          .rate_mbps = record.rate.value.mbps(),
          .mtu_bytes = record.mtu.value.bytes(),
          .inter_packet_delay = delay ? static_cast<int32_t>(*delay) : -1,
          .dlid = record.dlid.value,
          .slid = record.slid.value,
          .pkey = record.pkey.value,
          .qos_class = record.qos_class,
          .sl = record.sl,
          .tclass = record.tclass,
          .hop_limit = record.hop_limit,
          .reversible = static_cast<uint8_t>(record.reversible),
          .rate = record.rate.value.code,
          .mtu = record.mtu.value.code,
          .lifetime = record.lifetime.value.code};
  record.store(path.record);
  record.dgid.store(path.dgid);
  record.sgid.store(path.sgid);
  paths_.push_back(&path);
  paths = paths_.data();
  path_count = paths_.size();
}

}  // namespace acmd::client
