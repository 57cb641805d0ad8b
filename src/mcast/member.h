// One of the many who share a port's memberships: a program, a virtual machine or the daemon itself.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/requester.h"
#include "base/result.h"
#include "ib/mad.h"
#include "ib/member.h"
#include "mcast/views.h"

namespace acmd {

class Memberships;
struct GroupSeat;

// What all members of one user have in common.
struct MemberAccount {
  static constexpr size_t kMaxMemberships = 4096;  // A group counts once for each member that is in it.
  static constexpr size_t kMaxPending = 4096;

  bool may_use(PKey pkey) const;

  Requester requester;
  std::optional<std::vector<PKey>> partitions;  // Where the user is confined to some.
  size_t memberships = 0;
  size_t pending = 0;
};

struct MemberRequest {
  enum class Kind : uint8_t { join, leave };

  Kind kind = Kind::join;
  MemberRecord record;
  uint64_t mask = member_mask::kMembership;
  uint64_t transaction = 0;
  bool local_port = false;  // The PortGID is one of this host's, and never the member's own.
};

struct Ruling {
  bool ok() const { return status == SaStatus::ok; }

  SaStatus status = SaStatus::ok;
  std::string cause;  // For a person, where more is known than the status says.
};

// None of these may call the member or destroy it. Each record has the member's own join state, and its own
// GID unless that is zero.
class MemberListener {
 public:
  virtual ~MemberListener() = default;

  // With an error status, the record is the request's. "Busy" means that the SA could not be reached.
  virtual void on_answer(const MemberRequest& request, const Ruling& ruling, const MemberRecord& record) = 0;
  // The group has a new MLID, or is back after an interruption. Or the membership is lost, and the join state
  // is zero.
  virtual void on_change(const MemberRecord& record) = 0;
  // The port is down. The member keeps its bits, and on_change() follows.
  virtual void on_interruption(const MemberRecord& /*record*/, const Ruling& /*why*/) {}
  // The SA has confirmed the membership anew.
  virtual void on_rejoin() {}
};

class Member {
 public:
  static constexpr size_t kMaxGroups = 1024;
  static constexpr size_t kMaxPending = 256;

  using PortFinder = std::function<Result<Memberships*, Ruling>(const MemberRequest&)>;

  Member(std::shared_ptr<MemberAccount> account, MemberIdentity identity, PortFinder find_port,
         MemberListener& listener);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  // Leaves everything, and drops the requests that wait. The listener hears nothing more.
  ~Member();

  // The listener gets exactly one answer: from within this call, unless the SA has to be asked. A member's
  // requests about one group are answered in order.
  void submit(const MemberRequest& request);

 private:
  friend class Seats;
  friend struct GroupSeat;

  SaStatus screen(const MemberRequest& request) const;
  GroupSeat* find_seat(const MemberRequest& request) const;
  Ruling hand_over(const MemberRequest& request);
  void forget(Gid mgid, const GroupSeat& seat);

  std::shared_ptr<MemberAccount> account_;
  MemberIdentity identity_;
  PortFinder find_port_;
  MemberListener& listener_;
  std::multimap<Gid, GroupSeat*> seats_;  // By MGID. There is one for each port, and any number for zero.
  size_t pending_ = 0;
};

}  // namespace acmd
