// One pass at a question: from its endpoint to the address to the path, as far as what is known allows.
// A question that has to wait starts again from the top, so it never acts on a state that has since changed.
#pragma once

#include "resolve/need.h"

namespace acmd {

// Fills in `answer`, which is whole where nothing is needed. Otherwise it has started at most a prefetch.
Need attempt(Environment& env, const Endpoints& endpoints, const Question& question, const Progress& progress,
             Answer& answer);

}  // namespace acmd
