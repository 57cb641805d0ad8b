// The part of a question that leads from a GID or LID to a path: it does what the port's trust says.
#pragma once

#include "resolve/need.h"

namespace acmd {

// What the steps of one attempt share.
struct Pass {
  // The asker has a service ID that it has not told us, so an answer is right only with QoS off.
  bool hides_service() const {
    return question.unhinted && env.options.qos_unhinted == UnhintedPolicy::decline &&
           env.options.route_prot == RouteProtocol::sa && !question.force_sa;
  }
  void wait_for_address() const {
    need.address = true;
    need.endpoint = chosen.for_address;
  }

  Environment& env;
  const Question& question;
  const Progress& progress;
  const ChosenEndpoint& chosen;
  Answer& answer;
  Need& need;
};

// `pass.need.query` names the destination. It fills in the answer, or the need.
void find_path(const Pass& pass);

}  // namespace acmd
