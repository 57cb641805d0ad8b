// The count of how each question ended.
#pragma once

#include <optional>

#include "resolve/client_stats.h"
#include "resolve/endpoint.h"
#include "resolve/question.h"

namespace acmd {

// `endpoint` is null where none was found, and `waited` empty for an answer at once.
void record_outcome(Environment& env, ClientStats& client_stats, const Question& question,
                    const Answer& answer, Endpoint* endpoint, std::optional<Duration> waited);

}  // namespace acmd
