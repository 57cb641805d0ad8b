// The part of a question that leads from a name or IP address to a GID.
#include <algorithm>

#include "resolve/attempt.h"

namespace acmd {
namespace {

// What is known now, a failure included; else the question has to ask. `awaited` is what its last asking
// brought, or null.
std::optional<AddressResult> known_address(const Endpoints& endpoints, const ChosenEndpoint& chosen,
                                           const Question& question, const AddressResult* awaited) {
  const Address& destination = question.destination;
  AddressFinder& addresses = chosen.for_address->names().addresses();
  if (const auto owners = endpoints.owners(destination); !owners.empty()) {
    const auto here =
        std::ranges::find(owners, &chosen.for_path->port(), [](Endpoint* owner) { return &owner->port(); });
    const Endpoint* const owner = here == owners.end() ? owners.front() : *here;
    return AddressResult{.gid = owner->port().info().gid, .origin = AddressOrigin::local};
  }
  // librdmacm goes on through the kernel after a refusal, so it must not wait for an unlikely answer.
  const std::optional<AddressResult> known =
      addresses.find(destination, chosen.source, /*impatient=*/question.asker == Asker::librdmacm);
  const bool found = known && known->failure == Failure::none;
  // Whoever does not trust the cache's path does not trust its address either.
  if (awaited == nullptr || awaited->origin == AddressOrigin::local)
    return found && question.force_sa ? std::nullopt : known;
  if (awaited->failure != Failure::none) return found ? known : *awaited;
  // Much can happen while a reply is on its way, or the question waits for its path.
  const bool superseded = addresses.known().last_owner(destination) != awaited->gid ||
                          addresses.known().horizon(destination).hides(awaited->as_of) ||
                          (awaited->stale && !chosen.for_address->port().sa().out());
  return superseded ? known : *awaited;
}

}  // namespace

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

  if (destination.needs_lookup()) {
    const std::optional<AddressResult> found = known_address(endpoints, pass.chosen, question, awaited);
    if (!found) {
      pass.wait_for_address();
      return false;
    }
    if (found->failure != Failure::none) return pass.refuse(found->failure);
    query.dgid = found->gid;
    answer.address_origin = found->origin;
    answer.address_age = found->age;
    answer.stale = found->stale;
  } else {
    if (destination.type() == Address::Type::gid) query.dgid = destination.gid();
    if (!query.dgid && !query.dlid) return pass.refuse(Failure::bad_destination);
    answer.address_origin = AddressOrigin::given;
  }
  answer.path.dgid = query.dgid;
  return !question.gid_only || !query.dgid;
}

}  // namespace acmd
