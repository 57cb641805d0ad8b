// One port's multicast groups. The SA keeps one membership for each port, and does not count: this does.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/counters.h"
#include "base/log.h"
#include "base/recent_failures.h"
#include "base/scheduler.h"
#include "interfaces/kernel_groups.h"
#include "mcast/journal.h"
#include "mcast/views.h"
#include "sa/client.h"

namespace acmd {

class Group;
class HeldGroup;
class Member;

class Memberships {
 public:
  // A member that has closed its connection to an earlier daemon has this long to join again.
  static constexpr Duration kReturnGrace = 8s;

  Memberships(Scheduler& scheduler, Log& log, SaClient& sa);
  Memberships(const Memberships&) = delete;
  Memberships& operator=(const Memberships&) = delete;
  // Answers what waits, and tells the members of their loss. They may outlive it. Sends nothing.
  ~Memberships();

  // There is a new SM, or the port is back or has a new GID: rejoins each group once, at some moment within
  // `spread`, and keeps on while the SA is silent.
  void rejoin(Duration spread);
  // The port is down. Members are told, and keep their groups. Joins fail until rejoin().
  void suspend();
  // The SA answers again: what is backing off tries soon.
  void on_sa_recovery();
  // For a stop: takes no more joins, and leaves all groups but those that programs hold, which are for the
  // next daemon. Calls `done` once the SA has confirmed that, and never from within this call. While the SA
  // is silent, that is never.
  void wind_down(std::function<void()> done);

  // Carries on with what the journal has for this port, and keeps it up to date. `find_member` gives the
  // member that a connection stands for, or null where it has gone.
  void attach(Journal& journal, KernelGroups& kernel, const std::function<Member*(uint64_t)>& find_member);
  bool attached() const { return static_cast<bool>(guid_); }
  // For the groups that attach() has restored: see Group.
  void begin_inheritance();
  void end_inheritance();
  // Some group from the journal is still to be joined again.
  bool restoring() const;
  // Tries anew to join through the kernel what is not joined that way.
  void on_kernel_change();
  // Sends and writes nothing more, for good.
  void freeze();

  const PortInfo& port() const { return sa_.port(); }
  size_t size() const { return groups_.size(); }
  // The first MGID, or the one that follows another: a long listing goes in steps.
  std::optional<Gid> next_mgid(std::optional<Gid> after) const;
  // None where the group has gone. Only MGID zero can have more than one.
  std::vector<GroupView> view(Gid mgid) const;
  const Counters<GroupCount>& counts() const { return counts_; }

 private:
  friend class Group;
  friend class GroupTransaction;
  friend class HeldGroup;
  friend class KernelJoins;
  friend class Member;
  friend class Seats;
  using Groups = std::multimap<Gid, std::unique_ptr<Group>>;

  bool reachable() const { return !suspended_ && !frozen_ && port().active(); }
  bool open() const { return reachable() && !closing_; }
  Group* find(Gid mgid) const;
  // Each join with MGID zero gets a group of its own.
  Group& group_for(Gid mgid);
  Groups::iterator place_of(const Group& group);
  void refile(const Group& group, Gid mgid);
  void erase(const Group& group);
  void each_group(const std::function<void(Group&)>& visit);
  // `connection` is a member's, or zero for the port's own entry.
  void write_down(uint64_t connection, const Journal::Entry& entry);
  void check_closed();
  void close_if_done();
  void end_grace();
  Duration brief_spread() const;

  Scheduler& scheduler_;
  Log& log_;
  SaClient& sa_;
  Journal* journal_ = nullptr;
  KernelGroups* kernel_ = nullptr;
  Guid guid_;  // The port's in the journal.
  Groups groups_;
  std::list<HeldGroup*> held_groups_;
  bool suspended_ = false;
  bool closing_ = false;
  bool frozen_ = false;
  Duration spread_{};
  std::vector<Journal::Key> unclaimed_;
  // Groups whose last leave had an unanswered try. That may still arrive, and undo the next join.
  RecentFailures<Gid, bool> stray_leaves_;
  Timer grace_timer_;
  std::function<void()> on_closed_;
  Timer closed_timer_;
  Counters<GroupCount> counts_;
};

}  // namespace acmd
