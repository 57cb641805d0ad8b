#include "paths/sources/path_key.h"

#include <algorithm>

namespace acmd {
namespace {

// OpenSM ranks the rates of 64/66-bit links a quarter above their nominal speed: 25 Gb/s above 30, 56 above
// 60 and 100 above 120. Other SAs may not, so where the two orders differ, only the SA knows its answer.
bool order_is_disputed(Rate one, Rate other) {
  const auto [slow, fast] = std::minmax({one.mbps(), other.mbps()});
  return slow != fast && fast % 30'000 == 0 && fast <= 120'000 && slow + slow / 4 > fast;
}

}  // namespace

bool breaks_bound(const PathRecord& path, const PathConstraints& constraints) {
  const auto breaks = [](const auto& bound, const auto& field) {
    return bound && bound->value.known() && field.value.known() && !bound->accepts(field.value);
  };
  return breaks(constraints.mtu, path.mtu) || breaks(constraints.rate, path.rate) ||
         breaks(constraints.lifetime, path.lifetime);
}

bool already_meets(const PathRecord& path, const PathQuery& query) {
  if ((query.dlid && query.dlid != path.dlid) || (query.slid && query.slid != path.slid)) return false;
  const PathConstraints& constraints = query.constraints;
  const auto accepts = [](const auto& constraint, const auto& field) {
    return !constraint || constraint->accepts(field.value);
  };
  const auto equals = [](const auto& constraint, auto field) { return !constraint || *constraint == field; };
  if (constraints.rate && order_is_disputed(constraints.rate->value, path.rate.value)) return false;
  return accepts(constraints.mtu, path.mtu) && accepts(constraints.rate, path.rate) &&
         accepts(constraints.lifetime, path.lifetime) && equals(constraints.sl, path.sl) &&
         equals(constraints.tclass, path.tclass) && equals(constraints.flow_label, path.flow_label) &&
         equals(constraints.hop_limit, path.hop_limit);
}

}  // namespace acmd
