#include "server/control/explain.h"

#include "protocol/spelling.h"

namespace acmd {
namespace {

bool can_cause(const Finding& finding, Failure failure) {
  if (finding.severity == FindingSeverity::note)
    return finding.partition && (failure == Failure::no_path || failure == Failure::no_peer_answered ||
                                 failure == Failure::group_not_joined);
  const Check check = finding.check;
  switch (failure) {
    case Failure::no_endpoint:
    case Failure::port_down:
      return finding.severity == FindingSeverity::error && check != Check::group && check != Check::names;
    case Failure::no_ip_route: return check == Check::pkeys && finding.address.is_ip();
    case Failure::group_not_joined: return check == Check::group || check == Check::sa;
    case Failure::sa_silent: return check == Check::sa;
    default: return false;
  }
}

std::string cure_for_silence(const Address& destination) {
  if (destination.type() == Address::Type::ipv6) {
    return "If this is a GID, write gid: before it. Otherwise run 'acmctl doctor' here and on that host.";
  }
  if (destination.type() == Address::Type::name && Lid::parse(destination.name())) {
    return "If this is a LID, write lid: before it.";
  }
  return "Check the spelling. That host must run acmd or ibacm, in this partition and with the same min_rate "
         "and min_mtu: run 'acmctl doctor' there.";
}

Explanation explain_plainly(const Question& question, const Answer& answer) {
  const std::string constraints = question.constraints.to_string();
  const std::string with = constraints.empty() ? "" : " with " + constraints;
  const char* const see_status = "'acmctl status' lists the endpoints and their addresses.";
  const char* const see_doctor = "Run 'acmctl doctor'.";
  switch (answer.failure) {
    case Failure::no_endpoint:
      if (!question.pkey) return {"endpoint", "this host has no endpoint", see_doctor};
      return {"endpoint", fmt::format("this host has no endpoint with P_Key {}", question.pkey),
              "Add the port to that partition, at the subnet manager."};
    case Failure::unknown_source:
      return {"endpoint",
              fmt::format("the source '{}' is not an address of this host", spell(question.source)),
              see_status};
    case Failure::no_ip_route:
      return {"endpoint", "the routing table does not lead there from any of acmd's addresses",
              "See what 'ip route get' says, or name a source with --source. A GID needs gid: before it."};
    case Failure::bad_destination:
      return {"address", "no port can have such an address",
              "Give a unicast address, GID or LID, or a host's own name."};
    case Failure::behind_gateway:
      return {"address", "that address is behind a gateway, and no port has claimed it",
              "See what 'ip route get' says. If it is on this fabric, list it in the hosts file."};
    case Failure::port_down: return {"endpoint", "the port is not active", see_doctor};
    case Failure::group_not_joined:
      return {"address", "the multicast group is not joined, so no host can be asked", see_doctor};
    case Failure::no_peer_answered:
      return {"address", "no host answered to that address", cure_for_silence(question.destination)};
    case Failure::no_path:
      return {"path", "the SA knows no path" + with,
              constraints.empty()
                  ? "Check that the port is up and in this partition, and that one of the two "
                    "ends is a full member."
                  : "Ask without the constraints, to see which path there is."};
    case Failure::constraints_unmet:
      return {"path", "the local or 'route_prot acm' path cannot be one" + with,
              "Ask without the constraints, to see which path there is."};
    case Failure::sa_silent:
      return {"path", "the SA did not answer", "Check with sminfo that a subnet manager is running."};
    case Failure::sa_refused:
      return {"path", "the SA refused the query: " + describe(answer.sa_status),
              "The subnet manager's log says why."};
    case Failure::over_limit:
      return {answer.path.dgid ? "path" : "address", "this user has too many questions open",
              "Ask for fewer destinations at a time."};
    case Failure::shutting_down: return {"endpoint", "the daemon is stopping", "Ask again once it is back."};
    case Failure::not_cached:
    case Failure::declined:
    case Failure::none: break;
  }
  return {"path", "the daemon declined the question", "Ask again."};
}

}  // namespace

std::vector<Finding> findings_about(const Question& question, const Answer& answer, const HostView& host,
                                    const std::vector<Finding>& all) {
  const EndpointView* const endpoint = host.endpoint(answer.endpoint);
  std::vector<Finding> findings;
  for (const Finding& finding : all) {
    const bool named =
        finding.address && (finding.address == question.destination || finding.address == question.source);
    const bool elsewhere =
        endpoint != nullptr && ((finding.port && finding.port != endpoint->id.port) ||
                                (finding.partition && finding.partition != endpoint->id.partition));
    // A slow or flapping rail fails no question, but is what somebody who asks for the steps may be after.
    const bool poor_rail = answer.ok() && finding.check == Check::ports &&
                           finding.severity == FindingSeverity::warning && !elsewhere;
    if (named || poor_rail || (!elsewhere && can_cause(finding, answer.failure))) findings.push_back(finding);
  }
  return findings;
}

Explanation explain(const Question& question, const Answer& answer, const std::vector<Finding>& causes) {
  Explanation explanation = explain_plainly(question, answer);
  explanation.remembered =
      answer.failure == Failure::no_peer_answered ? answer.address_cached : answer.path_cached;
  const Finding* gravest = nullptr;
  for (const Finding& cause : causes) {
    if (cause.check != Check::names && (gravest == nullptr || cause.severity < gravest->severity))
      gravest = &cause;
  }
  if (gravest == nullptr) return explanation;
  explanation.problem += "; " + gravest->problem;
  explanation.cure =
      gravest->cure + (gravest->severity == FindingSeverity::note ? " Or else: " + explanation.cure : "");
  return explanation;
}

}  // namespace acmd
