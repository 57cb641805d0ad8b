// One port's multicast groups. The SA keeps one membership for each port, and does not count: this does.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/log.h"
#include "base/scheduler.h"
#include "base/tally.h"
#include "mcast/views.h"
#include "sa/client.h"

namespace acmd {

class Group;
class HeldGroup;

class Memberships {
 public:
  Memberships(Scheduler& scheduler, Log& log, SaClient& sa);
  Memberships(const Memberships&) = delete;
  Memberships& operator=(const Memberships&) = delete;
  // Answers what waits, and tells the members of their loss. They may outlive it. Sends nothing.
  ~Memberships();

  // There is a new SM, or the port is back or has a new GID: rejoins each group once, at some moment within
  // `spread`, and keeps on while the SA is silent.
  void rejoin(Duration spread);
  // The port is down. Members keep their groups, but joins fail until rejoin().
  void suspend();
  // The SA answers again: what is backing off tries soon.
  void on_sa_recovery();
  // Ends every membership for good. Calls `done` once the SA has confirmed that, and never from within this
  // call. While the SA is silent, that is never.
  void leave_all(std::function<void()> done);

  const PortInfo& port() const { return sa_.port(); }
  size_t size() const { return groups_.size(); }
  // The first MGID, or the one that follows another: a long listing goes in steps.
  std::optional<Gid> next_mgid(std::optional<Gid> after) const;
  // None where the group has gone. Only MGID zero can have more than one.
  std::vector<GroupView> view(Gid mgid) const;
  const Tally<GroupCount>& counts() const { return counts_; }

 private:
  friend class Group;
  friend class HeldGroup;
  friend class Member;
  using Groups = std::multimap<Gid, std::unique_ptr<Group>>;

  bool reachable() const { return !suspended_ && port().active(); }
  bool open() const { return reachable() && !closing_; }
  Group* find(Gid mgid) const;
  // Each join with MGID zero gets a group of its own.
  Group& group_for(Gid mgid);
  Groups::iterator place_of(const Group& group);
  void refile(const Group& group, Gid mgid);
  void erase(const Group& group);
  void each_group(const std::function<void(Group&)>& visit);
  void check_closed();

  Scheduler& scheduler_;
  Log& log_;
  SaClient& sa_;
  Groups groups_;
  std::list<HeldGroup*> held_groups_;
  bool suspended_ = false;
  bool closing_ = false;
  std::function<void()> on_closed_;
  Timer closed_timer_;
  Tally<GroupCount> counts_;
};

}  // namespace acmd
