#include "tests/sim/judged/objection.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace acmd::sim {

bool is_expected(const Objection& objection) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"IPoIB keeps an old LID", "old LID", "failure without a cause",
                                       "stale, though", "waited", "more ", "the kernel's question failed"});
  return std::ranges::any_of(kKinds, [&](std::string_view kind) { return objection.kind.starts_with(kind); });
}

std::string describe(const Question& question) {
  const std::string constraints = question.constraints.to_string();
  return fmt::format("{}{}{}{}{}{}{}{}", question.destination.to_string(),
                     question.pkey ? fmt::format(" in {}", question.pkey) : "",
                     constraints.empty() ? "" : " with " + constraints, question.no_delay ? ", at once" : "",
                     question.force_sa ? ", from the SA" : "", question.gid_only ? ", GID only" : "",
                     question.unhinted ? ", unhinted" : "",
                     question.lasting                  ? ", by IPoIB"
                     : question.asker == Asker::kernel ? ", by the kernel"
                                                       : "");
}

std::string describe(const Answer& answer) {
  const PathRecord& path = answer.path;
  const std::string what = answer.ok()
                               ? fmt::format("LID {} from LID {}, SL {}, {}, {}", path.dlid, path.slid,
                                             path.sl, path.mtu.value.to_string(), path.rate.value.to_string())
                               : std::string{name_of(answer.failure)};
  return fmt::format("{}{}{}: {} (address: {}, {} old; path: {}, {} old)", answer.stale ? "stale " : "",
                     answer.conclusive ? "conclusive " : "", path.dgid, what, name_of(answer.address_origin),
                     human(answer.address_age), name_of(answer.path_origin), human(answer.path_age));
}

}  // namespace acmd::sim
