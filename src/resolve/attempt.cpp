#include "resolve/attempt.h"

namespace acmd {
namespace {

// Each step returns whether the next may follow.

bool take_endpoint(const Pass& pass) {
  Endpoint* const endpoint = pass.chosen.for_path;
  if (endpoint == nullptr) return pass.refuse(pass.chosen.failure);
  pass.need.endpoint = endpoint;
  pass.answer.endpoint = endpoint->number();
  pass.answer.endpoint_choice = pass.chosen.why;
  pass.answer.source = pass.chosen.source;
  pass.answer.port_rate = endpoint->port().info().rate;
  return endpoint->usable() || pass.refuse(Failure::port_down);
}

// Under QoS, the kernel should ask instead, with the fields that librdmacm leaves out.
bool admit_unhinted(const Pass& pass) {
  Port& port = pass.chosen.for_path->port();
  if (!pass.hides_service() || port.features().last_without_qos()) return true;
  pass.need.features = !port.features().last() && pass.progress.features_of != &port;
  if (pass.need.features) return false;
  port.renew_features(/*pressing=*/true);
  return pass.refuse(Failure::declined);
}

}  // namespace

Need attempt(Environment& env, const Endpoints& endpoints, const Question& question, const Progress& progress,
             Answer& answer) {
  Need need;
  const ChosenEndpoint chosen = choose_endpoint(endpoints, question);
  const Pass pass{env, question, progress, chosen, answer, need};
  if (take_endpoint(pass) && admit_unhinted(pass) && find_address(pass, endpoints)) find_path(pass);
  return need;
}

}  // namespace acmd
