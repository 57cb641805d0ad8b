// One port with the real SA client, a fake SA, and members that remember what they are told.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mcast/member.h"
#include "mcast/memberships.h"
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

struct Rig {
  static PortInfo active_port() {
    PortInfo port;
    port.id = {"hca0", 1};
    port.state = PortState::active;
    port.gid = kPortGid;
    port.lid = {5};
    port.sm_lid = {1};
    port.pkeys = {kDefaultPKey};
    return port;
  }

  explicit Rig(uint64_t seed = 1) : scheduler(seed) { groups.emplace(scheduler, log, client); }

  std::shared_ptr<MemberAccount> account(uint32_t user) {
    auto& account = accounts[user];
    if (!account) account = std::make_shared<MemberAccount>();
    account->requester = {Requester::Kind::group_member, user};
    return account;
  }
  Member::PortFinder finder() {
    return [this](Gid) { return groups ? &*groups : nullptr; };
  }
  void pass(Duration duration = 100ms) { scheduler.advance(duration); }
  void silence(bool silent) { sa.request_loss = silent ? 100 : 0; }
  void notice_new_sm(Duration spread = 1s) {
    ++port.sm_lid.value;
    client.set_port(port, PortEvent::reregister);
    groups->rejoin(spread);
  }
  void fail_over(Duration spread = 1s) {
    sa.forget();
    notice_new_sm(spread);
  }
  void set_link(bool up) {
    port.state = up ? PortState::active : PortState::down;
    client.set_port(port, PortEvent::was_down);
    up ? groups->rejoin(1s) : groups->suspend();
  }

  Scheduler scheduler;
  std::vector<std::string> warnings;
  Log log{scheduler, [this](Severity severity, std::string_view line) {
            if (severity == Severity::warning) warnings.emplace_back(line);
          }};
  PortInfo port = active_port();
  FakeSa sa{scheduler, [this](Bytes message, Lid sender) { client.receive(message, sender); }};
  SaClient client{scheduler, log, sa, port, {}, {.on_recovery = [this] {
                    if (groups) groups->on_sa_recovery();
                  }}};
  std::optional<Memberships> groups;
  std::map<uint32_t, std::shared_ptr<MemberAccount>> accounts;
};

class TestMember : private MemberListener {
 public:
  struct Answer {
    uint64_t transaction;
    SaStatus status;
    MemberRecord record;
  };

  explicit TestMember(Rig& rig, uint32_t user = 1000) : TestMember(rig, user, rig.finder()) {}
  TestMember(Rig& rig, uint32_t user, Member::PortFinder finder)
      : rig_(rig), member_(rig.account(user), {.pid = 42, .uid = user}, std::move(finder), *this) {}

  void send(MemberRequest request) {
    request.transaction = ++sent;
    member_.submit(request);
  }
  // Lets time pass until all is answered.
  SaStatus ask(const MemberRequest& request) {
    send(request);
    while (answers.size() < sent && rig_.scheduler.run_next(TimePoint::max())) {
    }
    return answers.at(sent - 1).status;
  }
  JoinState bits(Gid group) const { return held.contains(group) ? held.at(group).join_state : JoinState{}; }

  uint64_t sent = 0;
  std::vector<Answer> answers;
  std::vector<MemberRecord> reports;
  std::map<Gid, MemberRecord> held;  // What it believes, from the answers and Reports alone.

 private:
  void on_answer(const MemberRequest& request, SaStatus status, const MemberRecord& record) override {
    answers.push_back({request.transaction, status, record});
    if (status != SaStatus::ok) return;
    const JoinState before = bits(record.mgid);
    const JoinState asked = request.record.join_state;
    held[record.mgid] = record;
    held[record.mgid].join_state =
        request.kind == MemberRequest::Kind::join ? before | asked : before.without(asked);
  }
  void on_change(const MemberRecord& record) override {
    reports.push_back(record);
    held[record.mgid] = record;
  }

  Rig& rig_;
  Member member_;
};

}  // namespace acmd::mcast_test
