// One pass at a question: from its endpoint to the address to the path, as far as what is known allows.
// A question that has to wait starts again from the top, so it never acts on a state that has since changed.
#pragma once

#include "resolve/need.h"

namespace acmd {

// Fills in `answer`, which is whole where nothing is needed. Otherwise it has started at most a prefetch.
Need attempt(Environment& env, const Endpoints& endpoints, const Question& question, const Progress& progress,
             Answer& answer);

// What the steps of one attempt share.
struct Pass {
  // The asker has a service ID that it has not told us, so an answer is right only with QoS off.
  bool hides_service() const {
    return question.unhinted && env.options.qos_unhinted == UnhintedPolicy::decline &&
           env.options.route_prot == RouteProtocol::sa && !question.force_sa;
  }
  // Returns false, for a step that has ended the attempt.
  bool refuse(Failure failure) const {
    answer.failure = failure;
    return false;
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

// From the question's destination to `pass.need.query`. Returns whether a path is to be found for that.
bool find_address(const Pass& pass, const Endpoints& endpoints);
// Fills in the answer, or the need.
void find_path(const Pass& pass);

}  // namespace acmd
