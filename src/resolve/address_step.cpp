#include "resolve/address_step.h"

#include <algorithm>
#include <utility>

namespace acmd {

std::optional<AddressResult> known_address(const Endpoints& endpoints, const ChosenEndpoint& chosen,
                                           const Question& question, const AddressResult* awaited) {
  const Address& destination = question.destination;
  AddressFinder& addresses = chosen.for_address->names().addresses();
  if (awaited == nullptr && !question.force_sa) {
    if (std::optional<AddressResult> hit = addresses.hit(destination)) return hit;
  }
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
  const bool superseded = addresses.cache().last_owner(destination) != awaited->gid ||
                          addresses.cache().horizon(destination).hides(awaited->as_of) ||
                          (awaited->stale && !chosen.for_address->port().sa().out());
  return superseded ? known : *awaited;
}

std::optional<TimePoint> asking_since(Endpoint& endpoint, const Question& question) {
  return endpoint.names().addresses().asking_since(question.destination);
}

Ticket ask_for_address(Endpoint& endpoint, const Question& question, const Address& source,
                       std::function<void(const AddressResult&)> done) {
  AddressFinder& addresses = endpoint.names().addresses();
  if (!addresses.asking_since(question.destination)) endpoint.count(ClientCounter::addr_query);
  return addresses.ask(question.destination, source, question.requester, std::move(done));
}

}  // namespace acmd
