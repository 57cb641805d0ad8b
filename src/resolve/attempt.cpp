#include "resolve/attempt.h"

#include "resolve/path_step.h"

namespace acmd {
namespace {

// Each step returns whether the next may follow.

bool refuse(Answer& answer, Failure failure) {
  answer.failure = failure;
  return false;
}

bool take_endpoint(const Pass& pass) {
  Endpoint* const endpoint = pass.chosen.for_path;
  if (endpoint == nullptr) return refuse(pass.answer, pass.chosen.failure);
  pass.need.endpoint = endpoint;
  pass.answer.endpoint = endpoint->number();
  pass.answer.endpoint_choice = pass.chosen.why;
  pass.answer.source = pass.chosen.source;
  pass.answer.port_rate = endpoint->port().info().rate;
  return endpoint->usable() || refuse(pass.answer, Failure::port_down);
}

// Under QoS, the kernel should ask instead, with the fields that librdmacm leaves out.
bool admit_unhinted(const Pass& pass) {
  Port& port = pass.chosen.for_path->port();
  if (!pass.hides_service() || port.features().last_without_qos()) return true;
  pass.need.features = !port.features().last() && pass.progress.features_of != &port;
  if (pass.need.features) return false;
  port.renew_features(/*pressing=*/true);
  return refuse(pass.answer, Failure::declined);
}

bool find_address(const Pass& pass, const Endpoints& endpoints) {
  const Question& question = pass.question;
  Answer& answer = pass.answer;
  PathQuery& query = pass.need.query;
  const Address& destination = question.destination;
  query.dlid = destination.type() == Address::Type::lid ? destination.lid() : question.destination_lid;
  if (pass.chosen.for_path->port().info().lmc != 0)
    query.slid = question.source.type() == Address::Type::lid ? question.source.lid() : question.source_lid;
  const AddressResult* const awaited = pass.progress.address_for(pass.chosen.for_address);
  answer.address_cached = awaited == nullptr;

  if (destination.is_ip() || destination.type() == Address::Type::name) {
    const std::optional<AddressResult> found = known_address(endpoints, pass.chosen, question, awaited);
    if (!found) {
      pass.wait_for_address();
      return false;
    }
    if (found->failure != Failure::none) return refuse(answer, found->failure);
    query.dgid = found->gid;
    answer.address_origin = found->origin;
    answer.address_age = found->age;
    answer.stale = found->stale;
  } else {
    if (destination.type() == Address::Type::gid) query.dgid = destination.gid();
    if (!query.dgid && !query.dlid) return refuse(answer, Failure::bad_destination);
    answer.address_origin = AddressOrigin::given;
  }
  answer.path.dgid = query.dgid;
  return !question.gid_only || !query.dgid;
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
