#include "mcast/roster.h"

#include <algorithm>

#include "mcast/memberships.h"
#include "mcast/refusal.h"

namespace acmd {

// Holds the groups of a member that is still connected to an earlier daemon. It has an account of its own, so
// that its program can join again within the user's limits.
class Roster::AbsentMember : private MemberListener {
 public:
  explicit AbsentMember(const MemberIdentity& identity)
      : member(std::make_shared<MemberAccount>(
                   MemberAccount{.requester = {Requester::Kind::group_member, identity.uid}}),
               identity, {}, *this) {}

  Member member;

 private:
  void on_answer(const MemberRequest&, const Ruling&, const MemberRecord&) override {}
  void on_change(const MemberRecord&) override {}
};

Roster::Roster(Scheduler& scheduler, Journal& journal, KernelGroups& kernel, Ports ports)
    : journal_(journal),
      kernel_(kernel),
      ports_(std::move(ports)),
      ports_used_(journal.ports()),
      inheritance_timer_(scheduler, [this] { drop_inheritance(); }) {}

Roster::~Roster() { freeze(); }

void Roster::keep(const MemberIdentity& member) {
  absent_.emplace(member.connection, std::make_unique<AbsentMember>(member));
}

void Roster::release(uint64_t connection) { absent_.erase(connection); }

void Roster::inherit(Ticket kernel_joins) {
  inheritance_ = std::move(kernel_joins);
  inheritance_timer_.start(Memberships::kReturnGrace);
}

void Roster::drop_inheritance() {
  if (std::ranges::any_of(ports_(), &Memberships::restoring)) return inheritance_timer_.start(1s);
  inheritance_.reset();
  for (Memberships* port : ports_()) port->end_inheritance();
}

void Roster::follow_ports() { attach(ports_()); }

void Roster::attach(const std::vector<Memberships*>& ports) {
  for (Memberships* port : ports) {
    if (port->attached() || !port->port().gid.guid) continue;
    port->attach(journal_, kernel_, [this](uint64_t connection) {
      const auto found = absent_.find(connection);
      return found == absent_.end() ? nullptr : &found->second->member;
    });
    if (inheritance_) port->begin_inheritance();
  }
}

void Roster::on_kernel_change() {
  for (Memberships* port : ports_()) port->on_kernel_change();
}

void Roster::freeze() {
  for (Memberships* port : ports_()) port->freeze();
}

Result<Memberships*, Ruling> Roster::port_for(const MemberRequest& request) {
  const std::vector<Memberships*> ports = ports_();
  attach(ports);
  auto chosen = choose(ports, request);
  if (chosen && (*chosen)->attached()) ports_used_.insert((*chosen)->port().gid.guid);
  return chosen;
}

Result<Memberships*, Ruling> Roster::choose(const std::vector<Memberships*>& ports,
                                            const MemberRequest& request) const {
  const Gid gid = request.record.port_gid;
  const PKey pkey = request.record.pkey;
  const auto first = [&ports](const auto& fits) -> Memberships* {
    const auto found = std::ranges::find_if(ports, [&](const auto* port) { return fits(port->port()); });
    return found == ports.end() ? nullptr : *found;
  };
  const auto has_partition = [&](const PortInfo& port) {
    return (request.mask & member_mask::kPKey) == 0 || !pkey || port.pkey_index(pkey);
  };
  const auto refuse = [](SaStatus status, std::string cause) {
    return tl::unexpected(Ruling{status, std::move(cause)});
  };

  // A GID that no port has is taken for a virtual function's, and goes to any port. That must not happen to
  // the GID of a port that members have used and that is gone: their rejoin would land on another adapter.
  const bool used = ports_used_.contains(gid.guid);
  if (Memberships* named = first([&](const PortInfo& port) {
        return gid && (port.has_gid(gid) || (used && port.gid.guid == gid.guid));
      })) {
    if (!named->port().active() || has_partition(named->port())) return named;
    return refuse(SaStatus::request_invalid, lacks_partition(named->port(), pkey));
  }
  if (gid && (used || request.local_port)) {
    return refuse(request.local_port && !ports.empty() ? SaStatus::invalid_gid : SaStatus::busy,
                  fmt::format("this host has no port with the GID {}", gid));
  }

  if (Memberships* fit = first([&](const PortInfo& port) { return port.active() && has_partition(port); })) {
    return fit;
  }
  if (first(std::mem_fn(&PortInfo::active)) == nullptr) return refuse(SaStatus::busy, "no port is active");
  if (const Memberships* down = first(has_partition)) {
    return refuse(SaStatus::busy,
                  fmt::format("port {}, which has the P_Key {}, is not active", down->port().id, pkey));
  }
  return refuse(SaStatus::request_invalid, fmt::format("every active port lacks the P_Key {}", pkey));
}

}  // namespace acmd
