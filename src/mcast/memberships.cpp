#include "mcast/memberships.h"

#include <algorithm>
#include <utility>

#include "mcast/group.h"
#include "mcast/held_group.h"

namespace acmd {
namespace {

// Every host sees the SA come back at about the same time.
constexpr Duration kRecoverySpread = 1s;

}  // namespace

Memberships::Memberships(Scheduler& scheduler, Log& log, SaClient& sa)
    : scheduler_(scheduler),
      log_(log),
      sa_(sa),
      closed_timer_(scheduler, [this] { std::exchange(on_closed_, nullptr)(); }) {}

Memberships::~Memberships() {
  for (HeldGroup* held : held_groups_) held->port_ = nullptr;
  for (auto& [mgid, group] : groups_) group->dismiss();
}

void Memberships::rejoin(Duration spread) {
  suspended_ = false;
  for (auto& [mgid, group] : groups_) group->rejoin(spread);
  for (HeldGroup* held : held_groups_) held->start_over(spread);
}

void Memberships::suspend() {
  suspended_ = true;
  each_group([](Group& group) { group.suspend(); });
  check_closed();
}

void Memberships::on_sa_recovery() {
  for (auto& [mgid, group] : groups_) group->on_sa_recovery(kRecoverySpread);
  for (HeldGroup* held : held_groups_) held->on_sa_recovery(kRecoverySpread);
}

void Memberships::leave_all(std::function<void()> done) {
  closing_ = true;
  on_closed_ = std::move(done);
  each_group([](Group& group) { group.close(); });
  check_closed();
}

std::optional<Gid> Memberships::next_mgid(std::optional<Gid> after) const {
  const auto next = after ? groups_.upper_bound(*after) : groups_.begin();
  if (next == groups_.end()) return std::nullopt;
  return next->first;
}

std::vector<GroupView> Memberships::view(Gid mgid) const {
  std::vector<GroupView> views;
  for (auto [it, last] = groups_.equal_range(mgid); it != last; ++it) views.push_back(it->second->view());
  return views;
}

Group* Memberships::find(Gid mgid) const {
  const auto found = groups_.find(mgid);
  return found == groups_.end() ? nullptr : found->second.get();
}

Group& Memberships::group_for(Gid mgid) {
  if (Group* group = mgid ? find(mgid) : nullptr) return *group;
  return *groups_.emplace(mgid, std::make_unique<Group>(*this, mgid))->second;
}

Memberships::Groups::iterator Memberships::place_of(const Group& group) {
  const auto [first, last] = groups_.equal_range(group.mgid());
  return std::find_if(first, last, [&](const auto& entry) { return entry.second.get() == &group; });
}

void Memberships::refile(const Group& group, Gid mgid) {
  auto node = groups_.extract(place_of(group));
  node.key() = mgid;
  groups_.insert(std::move(node));
}

void Memberships::erase(const Group& group) {
  groups_.erase(place_of(group));
  check_closed();
}

// A group may erase itself when it is visited.
void Memberships::each_group(const std::function<void(Group&)>& visit) {
  for (auto it = groups_.begin(); it != groups_.end();) visit(*(it++)->second);
}

void Memberships::check_closed() {
  if (on_closed_ && (groups_.empty() || !reachable())) closed_timer_.start({});
}

}  // namespace acmd
