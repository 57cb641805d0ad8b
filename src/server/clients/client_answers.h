// Between the client protocol's messages and the resolver's questions and answers.
#pragma once

#include <optional>
#include <vector>

#include "protocol/client.h"
#include "resolve/question.h"

namespace acmd {

class Resolver;

Question question_for(const acm::ResolveRequest& request, Requester requester);
MultipathQuestion question_for(acm::MultipathRequest request, Requester requester);

// `name_source` adds the source that the daemon chose.
Bytes write_answer(acm::ReplySpace buffer, uint64_t transaction, const Answer& answer, bool name_source);
std::vector<uint8_t> encode_answer(uint64_t transaction, const MultipathAnswer& answer);

// Both are empty where there is no such endpoint. As in stock ibacm, only working endpoints have a number.
std::optional<acm::Counters> read_counters(const Resolver& resolver, const acm::CountersRequest& request);
std::optional<acm::EndpointReply> describe_endpoint(const Resolver& resolver,
                                                    const acm::EndpointRequest& request);

}  // namespace acmd
