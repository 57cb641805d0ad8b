// The memberships of a whole host: which port a join goes to, and what an earlier daemon has left behind.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/scheduler.h"
#include "base/ticket.h"
#include "interfaces/kernel_groups.h"
#include "mcast/journal.h"
#include "mcast/member.h"

namespace acmd {

class Roster {
 public:
  // The ports that there are now, in the order in which joins prefer them.
  using Ports = std::function<std::vector<Memberships*>()>;

  Roster(Scheduler& scheduler, Journal& journal, KernelGroups& kernel, Ports ports);
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  // These two come before the first port. A member whose connection to an earlier daemon is still open keeps
  // what the journal says, until release().
  void keep(const MemberIdentity& member);
  // The earlier daemon's joins through the kernel. They are dropped once this one has made its own.
  void inherit(Ticket kernel_joins);
  void release(uint64_t connection);

  // A port may have come.
  void follow_ports();
  // The kernel may join groups that it could not join before.
  void on_kernel_change();
  // The daemon is about to end. From now on, members that go change nothing at the SA or in the journal.
  void freeze();

  Result<Memberships*, Ruling> port_for(const MemberRequest& request);

 private:
  class AbsentMember;

  void attach(const std::vector<Memberships*>& ports);
  Result<Memberships*, Ruling> choose(const std::vector<Memberships*>& ports,
                                      const MemberRequest& request) const;
  void drop_inheritance();

  Journal& journal_;
  KernelGroups& kernel_;
  Ports ports_;
  std::set<Guid> ports_used_;
  std::map<uint64_t, std::unique_ptr<AbsentMember>> absent_;
  Ticket inheritance_;
  Timer inheritance_timer_;
};

}  // namespace acmd
