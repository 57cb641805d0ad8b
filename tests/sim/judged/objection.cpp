#include "tests/sim/judged/objection.h"

#include <fmt/format.h>

namespace acmd::sim {

std::string describe(const Question& question) {
  const std::string constraints = question.constraints.to_string();
  return fmt::format("{}{}{}{}{}{}{}{}", question.destination.to_string(),
                     question.pkey ? fmt::format(" in {}", question.pkey) : "",
                     constraints.empty() ? "" : " with " + constraints, question.no_delay ? ", at once" : "",
                     question.force_sa ? ", from the SA" : "", question.gid_only ? ", GID only" : "",
                     question.unhinted ? ", unhinted" : "",
                     question.lasting                     ? ", by IPoIB"
                     : question.asker == Asker::kernel    ? ", by the kernel"
                     : question.asker == Asker::librdmacm ? ", by librdmacm"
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

std::string describe(const SaMessage& message) {
  const SaHeader& header = message.header;
  const uint32_t number = static_cast<uint32_t>(header.transaction) % 1000;
  if (header.is_response())
    return fmt::format("gets reply {}{}", number,
                       header.status == SaStatus::ok ? "" : ": " + describe(header.status));
  if (header.method == SaMethod::report) return "gets a trap";
  std::string what = header.attribute == SaAttribute::class_port_info
                         ? "features"
                         : fmt::format("attribute {:#x}", static_cast<unsigned>(header.attribute));
  if (header.attribute == SaAttribute::path_record) {
    const PathQuery query = PathQuery::of(PathRecord::load(message.payload), header.mask);
    what = fmt::format("{} {}",
                       query.dgid   ? query.dgid.to_string()
                       : query.dlid ? fmt::format("LID {}", query.dlid)
                                    : "all paths",
                       query.constraints.to_string());
  }
  return fmt::format("sends request {}: {}", number, what);
}

}  // namespace acmd::sim
