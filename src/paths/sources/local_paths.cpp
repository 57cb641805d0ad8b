#include "paths/sources/local_paths.h"

namespace acmd {
namespace {

template <class Unit>
bool lower_to_fit(Selected<Unit>& field, const std::optional<Selected<Unit>>& constraint) {
  const std::optional<Unit> value = constraint ? constraint->highest_within(field.value) : field.value;
  if (value) field.value = *value;
  return value.has_value();
}

}  // namespace

PathRecord loopback_path(const PortInfo& port, PKey pkey) {
  return {.dgid = port.gid,
          .sgid = port.gid,
          .dlid = port.lid,
          .slid = port.lid,
          .pkey = pkey,
          .reversible = true,
          .mtu = Selected<Mtu>::exactly(port.mtu),
          .rate = Selected<Rate>::exactly(port.rate),
          .lifetime = Selected<Lifetime>::exactly({})};
}

PathRecord group_path(const PortInfo& port, PKey pkey, const MemberRecord& group, Gid dgid, Lid dlid) {
  PathRecord path = loopback_path(port, pkey);
  path.dgid = dgid;
  path.dlid = dlid;
  path.flow_label = group.flow_label;
  path.sl = group.sl;
  path.hop_limit = group.hop_limit;
  path.tclass = group.tclass;
  path.mtu.value = group.mtu.value;
  path.rate.value = group.rate.value;
  path.lifetime.value = group.lifetime.value;
  return path;
}

PathRecord route_file_path(const PortInfo& port, PKey pkey, const RouteEntry& route) {
  PathRecord path = loopback_path(port, pkey);
  path.dgid.guid = route.guid;
  path.dlid = route.lid;
  path.sl = route.sl;
  path.mtu.value = route.mtu;
  path.rate.value = route.rate;
  // The file has no lifetimes. No packet outlives the subnet time-out.
  if (path.dgid != path.sgid) path.lifetime.value = port.subnet_timeout;
  return path;
}

std::optional<PathRecord> fit_path(PathRecord path, const PathConstraints& constraints) {
  // Only a packet that crosses no link may take any SL: another could deadlock the routing.
  if (constraints.sl && *constraints.sl != path.sl && path.dgid != path.sgid) return std::nullopt;
  path.sl = constraints.sl.value_or(path.sl);
  path.tclass = constraints.tclass.value_or(path.tclass);
  path.flow_label = constraints.flow_label.value_or(path.flow_label);
  path.hop_limit = constraints.hop_limit.value_or(path.hop_limit);
  if (lower_to_fit(path.mtu, constraints.mtu) && lower_to_fit(path.rate, constraints.rate) &&
      lower_to_fit(path.lifetime, constraints.lifetime)) {
    return path;
  }
  return std::nullopt;
}

}  // namespace acmd
