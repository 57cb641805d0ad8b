#include "mcast/memberships.h"

#include <algorithm>
#include <utility>

#include "mcast/group.h"
#include "mcast/held_group.h"

namespace acmd {
namespace {

// Every host sees the SA come back at about the same time.
constexpr Duration kRecoverySpread = 1s;
// All daemons may restart together, so their requests are spread. This bounds how long a group with no member
// lasts.
constexpr Duration kLongestRestoreSpread = 4s;

}  // namespace

Memberships::Memberships(Scheduler& scheduler, Log& log, SaClient& sa)
    : scheduler_(scheduler),
      log_(log),
      sa_(sa),
      grace_timer_(scheduler, [this] { end_grace(); }),
      closed_timer_(scheduler, [this] { close_if_done(); }) {}

Memberships::~Memberships() {
  for (HeldGroup* held : held_groups_) held->port_ = nullptr;
  for (auto& [mgid, group] : groups_) group->dismiss();
}

void Memberships::rejoin(Duration spread) {
  suspended_ = false;
  spread_ = spread;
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

void Memberships::wind_down(std::function<void()> done) {
  closing_ = true;
  on_closed_ = std::move(done);
  each_group([](Group& group) { group.close(); });
  check_closed();
}

void Memberships::attach(Journal& journal, KernelGroups& kernel,
                         const std::function<Member*(uint64_t)>& find_member) {
  journal_ = &journal;
  kernel_ = &kernel;
  guid_ = port().gid.guid;
  for (const auto& [key, entry] : journal.entries(guid_)) {
    if (key.connection == 0) {
      group_for(key.mgid).restore(entry, brief_spread());
    } else if (Group* group = find(key.mgid); group == nullptr) {
      journal.erase(key);
    } else if (Member* member = find_member(key.connection)) {
      group->restore_seat(*member, entry.record);
    } else {
      group->spare(entry.record.join_state);
      unclaimed_.push_back(key);
    }
  }
  if (!unclaimed_.empty()) grace_timer_.start(kReturnGrace);
}

// The daemon's own groups need no entry: the next one joins them anyway.
void Memberships::write_down(uint64_t connection, const Journal::Entry& entry) {
  const Gid mgid = entry.record.mgid;
  if (journal_ != nullptr && mgid && !is_resolution_group(mgid))
    journal_->put({guid_, mgid, connection}, entry);
}

void Memberships::end_grace() {
  for (const Journal::Key& key : std::exchange(unclaimed_, {})) journal_->erase(key);
  for (auto& [mgid, group] : groups_) group->stop_sparing(brief_spread());
}

Duration Memberships::brief_spread() const { return std::min(spread_, kLongestRestoreSpread); }

void Memberships::begin_inheritance() {
  for (auto& [mgid, group] : groups_) group->begin_inheritance();
}

void Memberships::end_inheritance() {
  for (auto& [mgid, group] : groups_) group->end_inheritance(brief_spread());
}

bool Memberships::restoring() const {
  return reachable() &&
         std::ranges::any_of(groups_, [](const auto& entry) { return entry.second->restoring(); });
}

void Memberships::on_kernel_change() {
  for (auto& [mgid, group] : groups_) group->on_kernel_change(brief_spread());
}

void Memberships::freeze() {
  frozen_ = true;
  journal_ = nullptr;
  kernel_ = nullptr;
  grace_timer_.stop();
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
  if (on_closed_) closed_timer_.start({});
}

void Memberships::close_if_done() {
  const auto at_work = [](const auto& entry) { return entry.second->at_work(); };
  if (!reachable() || std::ranges::none_of(groups_, at_work)) std::exchange(on_closed_, nullptr)();
}

}  // namespace acmd
