#include "resolve/path_key.h"

#include <algorithm>

namespace acmd {

PathConstraints without_best(PathConstraints constraints) {
  const auto drop = [](auto& selected) {
    if (selected && selected->selector == Selector::best) selected.reset();
  };
  drop(constraints.mtu);
  drop(constraints.rate);
  drop(constraints.lifetime);
  return constraints;
}

PathConstraints essential(PathConstraints constraints, bool qos, const ResolveOptions& options) {
  // The kernel names these in every request. Zero is what a path within the subnet has anyway.
  if (constraints.tclass == 0) constraints.tclass.reset();
  if (constraints.flow_label == 0U) constraints.flow_label.reset();
  if (constraints.hop_limit == 0) constraints.hop_limit.reset();

  if (!qos) {
    constraints.service_id.reset();
    constraints.qos_class.reset();
  } else if (constraints.service_id && options.qos_service_ids) {
    const auto covers = [id = *constraints.service_id](ServiceIdRange range) { return range.contains(id); };
    if (std::ranges::none_of(*options.qos_service_ids, covers)) constraints.service_id.reset();
  }
  return without_best(constraints);
}

bool already_meets(const PathRecord& path, const PathConstraints& constraints) {
  const auto accepts = [](const auto& constraint, const auto& field) {
    return !constraint || constraint->accepts(field.value);
  };
  const auto equals = [](const auto& constraint, auto field) { return !constraint || *constraint == field; };
  return accepts(constraints.mtu, path.mtu) && accepts(constraints.rate, path.rate) &&
         accepts(constraints.lifetime, path.lifetime) && equals(constraints.sl, path.sl) &&
         equals(constraints.tclass, path.tclass) && equals(constraints.flow_label, path.flow_label) &&
         equals(constraints.hop_limit, path.hop_limit);
}

}  // namespace acmd
