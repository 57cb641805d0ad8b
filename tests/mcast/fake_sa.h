// The SA as one port sees it: behind a link that can lose messages.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <vector>

#include "base/scheduler.h"
#include "ib/mad.h"
#include "ib/member.h"
#include "interfaces/sa_link.h"
#include "tests/mcast/group_table.h"

namespace acmd::mcast_test {

class FakeSa : public SaLink {
 public:
  struct Seen {
    SaMethod method;
    MemberRecord record;
    uint64_t mask;
  };

  FakeSa(Scheduler& scheduler, GroupTable& table, Guid port, Receiver receiver)
      : groups(table.groups),
        keeps_mlids(table.keeps_mlids),
        scheduler_(scheduler),
        table_(table),
        port_(port),
        receiver_(std::move(receiver)) {}

  void send(const PortInfo& port, Bytes message, Duration /*timeout*/) override {
    const SaMessage request = SaMessage::parse(message).value();
    MemberRecord record = MemberRecord::load(request.payload);
    seen.push_back({request.header.method, record, request.header.mask});
    if (chance(request_loss)) return;
    SaHeader header = request.header;
    header.method = response_to(header.method);
    header.status = record.port_gid != port.gid ? SaStatus::invalid_gid : serve(request.header, record);
    if (chance(answer_loss)) return;
    std::vector<uint8_t> payload(MemberRecord::kSize);
    if (header.status == SaStatus::ok) record.store(payload);
    answers_
        .emplace_back(scheduler_,
                      [this, bytes = SaMessage::encode(header, payload), lid = port.sm_lid] {
                        answers_.pop_front();
                        receiver_(bytes, lid);
                      })
        .start(1ms);
  }
  bool accept_reports() override { return false; }

  void forget() { table_.forget(); }
  // Returns the group's name.
  Gid remote_join(MemberRecord record) {
    record.port_gid = kRemote;
    table_.join(record, member_mask::kCreate);
    return record.mgid;
  }
  void remote_leave(Gid mgid) {
    MemberRecord record{.mgid = mgid, .port_gid = kRemote, .join_state = kFullMember};
    table_.leave(record);
  }
  JoinState bits(Gid mgid) const { return table_.bits(mgid, port_); }
  void set_bits(Gid mgid, JoinState bits) { groups.at(mgid).ports[port_] = bits; }
  size_t count(SaMethod method) const {
    return static_cast<size_t>(std::ranges::count(seen, method, &Seen::method));
  }

  std::map<Gid, GroupTable::Entry>& groups;
  std::vector<Seen> seen;
  unsigned request_loss = 0;  // Percent.
  unsigned answer_loss = 0;
  bool& keeps_mlids;
  bool refuses_joins = false;

 private:
  static constexpr Gid kRemote{0xFE80000000000000, Guid{0xEE}};

  bool chance(unsigned percent) { return scheduler_.random() % 100 < percent; }

  SaStatus serve(const SaHeader& request, MemberRecord& record) {
    if (request.method == SaMethod::get) return table_.get(record, request.mask);
    if (request.method == SaMethod::remove) return table_.leave(record);
    return refuses_joins ? SaStatus::request_invalid : table_.join(record, request.mask);
  }

  Scheduler& scheduler_;
  GroupTable& table_;
  Guid port_;
  Receiver receiver_;
  std::list<Timer> answers_;
};

}  // namespace acmd::mcast_test
