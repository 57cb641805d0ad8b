// Which endpoint a question is for.
#pragma once

#include <functional>

#include "resolve/endpoints.h"
#include "resolve/question.h"

namespace acmd {

struct ChosenEndpoint {
  Failure failure = Failure::none;
  Endpoint* for_path = nullptr;
  // Of the same port. It differs where the question names a partition in which the source does not live.
  Endpoint* for_address = nullptr;
  EndpointChoice why = EndpointChoice::none;
  // It lasts as long as the question does, and the endpoints stay as they are.
  std::reference_wrapper<const Address> source = kNoAddress;
};

ChosenEndpoint choose_endpoint(const Endpoints& endpoints, const Question& question);

}  // namespace acmd
