// The kernel's multicast code for one port: it counts its users, and knows of no others.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "base/scheduler.h"
#include "interfaces/kernel_groups.h"
#include "tests/mcast/group_table.h"

namespace acmd::mcast_test {

class FakeKernel : public KernelGroups {
 public:
  FakeKernel(Scheduler& scheduler, GroupTable& table, const PortInfo& port, uint32_t qkey)
      : scheduler_(scheduler), table_(table), port_(port), qkey_(qkey) {}

  bool serves(const PortInfo&) override { return has_interface; }

  Ticket join(const PortInfo&, const MemberRecord& group, Listener listener) override {
    if (!has_interface || group.qkey != qkey_) return {};
    const auto user = add_user(group.mgid, group.join_state);
    user->listener = std::move(listener);
    user->of_daemon = true;
    user->delay.start(1ms);
    return Ticket{user};
  }

  // For a program that uses librdmacm. Empty where it is refused.
  Ticket join_directly(Gid mgid, JoinState bit = kFullMember) {
    const auto user = add_user(mgid, bit);
    return admit(*user) == KernelJoin::held ? Ticket{user} : Ticket{};
  }

  // What the keeper holds once the daemon has ended. Null for nothing.
  std::shared_ptr<void> keep_joins_of_daemon() {
    const auto kept = std::make_shared<std::vector<std::shared_ptr<User>>>();
    for (const auto& user : users()) {
      user->listener = nullptr;
      if (user->of_daemon) kept->push_back(user);
    }
    return kept->empty() ? nullptr : kept;
  }

  // As for a new SM, or a port that goes down. It sends no leave.
  void forget() {
    joined_.clear();
    for (const auto& user : users()) {
      if (std::exchange(user->held, false) && user->listener) user->listener(KernelJoin::broken, {});
    }
  }

  bool has_interface = false;
  bool has_broadcast_group = true;
  bool loses_leaves = false;
  size_t joins = 0;

 private:
  struct User : std::enable_shared_from_this<User> {
    User(FakeKernel& owner, Gid name, JoinState state)
        : kernel(owner), mgid(name), bit(state), delay(owner.scheduler_, [this] { finish_join(); }) {}
    User(const User&) = delete;
    User& operator=(const User&) = delete;
    ~User() { kernel.leaver_.start_within(1ms); }

    void finish_join() {
      const auto self = shared_from_this();
      const KernelJoin news = kernel.admit(*this);
      if (listener) listener(news, held ? kernel.joined_.at(mgid).mlid : Lid{});
    }

    FakeKernel& kernel;
    Gid mgid;
    JoinState bit;
    bool held = false;
    bool of_daemon = false;
    Listener listener;
    Timer delay;
  };

  std::shared_ptr<User> add_user(Gid mgid, JoinState bit) {
    auto user = std::make_shared<User>(*this, mgid, bit);
    users_.push_back(user);
    return user;
  }

  std::vector<std::shared_ptr<User>> users() {
    std::erase_if(users_, [](const auto& user) { return user.expired(); });
    return {users_.begin(), users_.end()};
  }

  KernelJoin admit(User& user) {
    ++joins;
    if (!has_broadcast_group || !port_.active()) return KernelJoin::unavailable;
    if (!joined_.contains(user.mgid) || !joined_.at(user.mgid).join_state.contains(user.bit)) {
      MemberRecord record{.mgid = user.mgid,
                          .port_gid = port_.gid,
                          .qkey = qkey_,
                          .pkey = kDefaultPKey,
                          .join_state = user.bit};
      if (table_.join(record, member_mask::kCreate) != SaStatus::ok) return KernelJoin::refused;
      joined_[user.mgid] = record;  // With all of the port's bits.
    }
    user.held = true;
    leaver_.start_within(1ms);
    return KernelJoin::held;
  }

  void leave_unused() {
    std::map<Gid, JoinState> used;
    for (const auto& user : users()) {
      if (user->held) used[user->mgid] |= user->bit;
    }
    for (auto& [mgid, group] : joined_) {
      MemberRecord leave = group;
      leave.join_state = group.join_state.without(used[mgid]);
      group.join_state = group.join_state & used[mgid];
      if (!loses_leaves) table_.leave(leave);
    }
  }

  Scheduler& scheduler_;
  GroupTable& table_;
  const PortInfo& port_;
  uint32_t qkey_;
  std::list<std::weak_ptr<User>> users_;
  std::map<Gid, MemberRecord> joined_;
  Timer leaver_{scheduler_, [this] { leave_unused(); }};
};

}  // namespace acmd::mcast_test
