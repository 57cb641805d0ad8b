// One member of one multicast group. It has a connection to itself, so closing that undoes whatever its join
// did, finished or not.
#pragma once

#include <functional>
#include <optional>

#include "client/dialer.h"
#include "client/poller.h"
#include "ib/mad.h"
#include "ib/member.h"

namespace acmd::client {

struct Join {
  MemberRecord record;
  uint64_t mask = member_mask::kMembership;
};

class Membership {
 public:
  // Between tries that the daemon has turned down for the time being. Each may have reached the SA.
  static constexpr Duration kFirstPause = 100ms;
  static constexpr Duration kLongestPause = 5s;
  // A non-member cannot bring its group back, and gives the full members this many tries to do so.
  static constexpr unsigned kNonMemberTries = 6;

  // Hears of ACMD_JOIN once and, if that went well, of any news. It must not destroy the membership.
  using Listener = std::function<void(acmd_kind, OrProblem<MemberRecord>)>;

  Membership(Poller& poller, Service& service, const Join& join, Listener listener);

  void start(Timeout timeout);

 private:
  enum class State : uint8_t { joining, held, rejoining, over };

  void connected(OrProblem<Fd> fd);
  void read();
  void take_answer(const SaMessage& answer);
  void take_report(const MemberRecord& record);
  void hold(const MemberRecord& record);
  void try_again(const Problem& cause);
  void end(const Problem& cause);

  Poller& poller_;
  Join join_;
  Listener listener_;
  State state_ = State::joining;
  Dialer dialer_;
  std::optional<Poller::Socket> socket_;
  Timer deadline_;
  Timer pause_;
  Backoff pauses_{kFirstPause, kLongestPause};
  std::optional<Problem> last_refusal_;
  unsigned refusals_ = 0;
};

}  // namespace acmd::client
