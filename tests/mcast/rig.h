// A host with one port: the real SA client, a fake SA and kernel, and members that remember what they are
// told.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "mcast/held_group.h"
#include "mcast/member.h"
#include "mcast/memberships.h"
#include "mcast/roster.h"
#include "tests/mcast/fake_kernel.h"
#include "tests/mcast/fake_sa.h"

namespace acmd::mcast_test {

inline constexpr Gid kPortGid{0xFE80000000000000, Guid{1}};
inline constexpr Gid kGuestGid{0xFE80000000000000, Guid{0x77}};
inline constexpr uint32_t kQKey = 0x1234;

inline Gid mgid(uint64_t number) { return {0xFF15000000000000, Guid{number}}; }

inline MemberRequest join_of(Gid group, JoinState bits = kFullMember, uint32_t qkey = kQKey) {
  MemberRequest request;
  request.record.mgid = group;
  request.record.port_gid = kGuestGid;
  request.record.qkey = qkey;
  request.record.pkey = kDefaultPKey;
  request.record.join_state = bits;
  request.mask = member_mask::kCreate;
  return request;
}

inline MemberRequest leave_of(Gid group, JoinState bits = kFullMember) {
  MemberRequest request = join_of(group, bits);
  request.kind = MemberRequest::Kind::leave;
  request.mask = member_mask::kMembership;
  return request;
}

struct Subnet {
  explicit Subnet(uint64_t seed) : scheduler(seed) {}

  Scheduler scheduler;
  GroupTable table;
};

struct Rig {
  static PortInfo active_port(Guid guid) {
    PortInfo port;
    port.id = {"hca0", 1};
    port.state = PortState::active;
    port.gid = {kPortGid.prefix, guid};
    port.lid = {5};
    port.sm_lid = {1};
    port.pkeys = {kDefaultPKey};
    return port;
  }

  explicit Rig(uint64_t seed = 1) : Rig(std::make_shared<Subnet>(seed), kPortGid.guid) {}
  Rig(std::shared_ptr<Subnet> shared, Guid guid) : subnet(std::move(shared)), port(active_port(guid)) {
    start_daemon({}, {});
  }

  // `kept` are the members whose connections are still open.
  void start_daemon(const std::vector<MemberIdentity>& kept, Duration spread = 1s) {
    journal.emplace(std::vector{journal_file}, [this](size_t offset, Bytes slot) {
      journal_file.resize(std::max(journal_file.size(), offset + slot.size()));
      store_bytes(journal_file, offset, slot);
    });
    roster.emplace(scheduler, *journal, kernel,
                   [this] { return groups ? std::vector{&*groups} : std::vector<Memberships*>{}; });
    for (const MemberIdentity& member : kept) roster->keep(member);
    if (keeper) roster->inherit(Ticket{std::exchange(keeper, nullptr)});
    client.emplace(scheduler, log, sa, port, SaSettings{}, SaClient::Hooks{.on_recovery = [this] {
                     if (groups) groups->on_sa_recovery();
                   }});
    groups.emplace(scheduler, log, *client);
    if (port.active()) groups->rejoin(spread);
    roster->follow_ports();
  }
  void wind_down() {
    const auto done = std::make_shared<bool>();
    groups->wind_down([done] { *done = true; });
    const TimePoint deadline = scheduler.now() + 1s;
    while (!*done && scheduler.run_next(deadline)) {
    }
  }
  void kill_daemon() {
    keeper = kernel.keep_joins_of_daemon();
    roster->freeze();
    for (std::optional<Member>* member : members) member->reset();
    own_group.reset();
    roster.reset();
    groups.reset();
    client.reset();
    journal.reset();
  }

  std::shared_ptr<MemberAccount> account(uint32_t user) {
    auto& account = accounts[user];
    if (!account) account = std::make_shared<MemberAccount>();
    account->requester = {Requester::Kind::group_member, user};
    return account;
  }
  Member::PortFinder finder() {
    return [this](const MemberRequest&) { return groups ? &*groups : nullptr; };
  }
  void pass(Duration duration = 100ms) { scheduler.advance(duration); }
  void silence(bool silent) { sa.request_loss = silent ? 100 : 0; }
  void notice_new_sm(Duration spread = 1s) {
    ++port.sm_lid.value;
    kernel.forget();
    if (!groups) return;
    client->set_port(port, PortEvent::reregister);
    groups->rejoin(spread);
  }
  void fail_over(Duration spread = 1s) {
    sa.forget();
    notice_new_sm(spread);
  }
  void set_link(bool up) {
    port.state = up ? PortState::active : PortState::down;
    if (!up) kernel.forget();
    if (!groups) return;
    client->set_port(port, PortEvent::was_down);
    up ? groups->rejoin(1s) : groups->suspend();
  }

  std::shared_ptr<Subnet> subnet;
  Scheduler& scheduler = subnet->scheduler;
  std::vector<std::string> warnings;
  Log log{scheduler, [this](Severity severity, std::string_view line) {
            if (severity == Severity::warning) warnings.emplace_back(line);
          }};
  PortInfo port;
  FakeSa sa{scheduler, subnet->table, port.gid.guid, [this](Bytes message, Lid sender) {
              if (client) client->receive(message, sender);
            }};
  FakeKernel kernel{scheduler, subnet->table, port, kQKey};
  std::shared_ptr<void> keeper;
  std::vector<uint8_t> journal_file;
  uint64_t connections = 0;

  // These end with the daemon.
  std::optional<Journal> journal;
  std::optional<SaClient> client;
  std::optional<Memberships> groups;
  std::optional<Roster> roster;
  std::optional<HeldGroup> own_group;
  std::set<std::optional<Member>*> members;
  std::map<uint32_t, std::shared_ptr<MemberAccount>> accounts;
};

class TestMember : private MemberListener {
 public:
  struct Answer {
    uint64_t transaction;
    SaStatus status;
    MemberRecord record;
    std::string cause;
  };

  explicit TestMember(Rig& rig, uint32_t user = 1000) : TestMember(rig, user, rig.finder()) {}
  TestMember(Rig& rig, uint32_t user, Member::PortFinder finder)
      : identity{.pid = 42, .uid = user, .connection = ++rig.connections}, rig_(rig) {
    member_.emplace(rig.account(user), identity, std::move(finder), static_cast<MemberListener&>(*this));
    rig.members.insert(&member_);
  }
  TestMember(const TestMember&) = delete;
  TestMember& operator=(const TestMember&) = delete;
  ~TestMember() override { rig_.members.erase(&member_); }

  // To the present daemon.
  bool connected() const { return member_.has_value(); }

  void send(MemberRequest request) {
    request.transaction = ++sent;
    member_->submit(request);
  }
  // Lets time pass until all is answered.
  SaStatus ask(const MemberRequest& request) {
    send(request);
    while (answers.size() < sent && rig_.scheduler.run_next(TimePoint::max())) {
    }
    return answers.at(sent - 1).status;
  }
  JoinState bits(Gid group) const { return held.contains(group) ? held.at(group).join_state : JoinState{}; }

  MemberIdentity identity;
  uint64_t sent = 0;
  std::vector<Answer> answers;
  std::vector<MemberRecord> reports;
  std::map<Gid, MemberRecord> held;  // What it believes, from the answers and Reports alone.
  std::set<Gid> interrupted;

 private:
  void on_answer(const MemberRequest& request, const Ruling& ruling, const MemberRecord& record) override {
    answers.push_back({request.transaction, ruling.status, record, ruling.cause});
    if (!ruling.ok()) return;
    const JoinState before = bits(record.mgid);
    const JoinState asked = request.record.join_state;
    held[record.mgid] = record;
    held[record.mgid].join_state =
        request.kind == MemberRequest::Kind::join ? before | asked : before.without(asked);
    if (!bits(record.mgid)) interrupted.erase(record.mgid);
  }
  void on_change(const MemberRecord& record) override {
    reports.push_back(record);
    held[record.mgid] = record;
    interrupted.erase(record.mgid);
  }
  void on_interruption(const MemberRecord& record, const Ruling&) override {
    interrupted.insert(record.mgid);
  }

  Rig& rig_;
  std::optional<Member> member_;
};

}  // namespace acmd::mcast_test
