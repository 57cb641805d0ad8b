#include "mcast/transaction.h"

#include "mcast/memberships.h"
#include "mcast/refusal.h"

namespace acmd {
namespace {

// Left to itself, OpenSM chooses a link-local name, and then does not let a join create a group of that name
// (validate_requested_mgid()). So the group could not be made again after a failover.
constexpr uint8_t kSiteLocalScope = 5;
// The kernel sends its leaves in the background. Our next request must not overtake them.
constexpr Duration kKernelHeadStart = 100ms;

}  // namespace

GroupTransaction::GroupTransaction(Context context, Kind kind, JoinState bits)
    : context_(std::move(context)), kind_(kind), bits_(bits), after_kernel_(context_.port.scheduler_, [this] {
        // The kernel gives up on a silent SA, and tells nobody. Any answer shows that the SA is there.
        look_up(/*as_member=*/true, [this](const Answer& answer) {
          context_.done(answer.status ? Answer{.status = SaStatus::ok} : Answer{});
        });
      }) {}

void GroupTransaction::ask(SaMethod method, MemberRecord record, uint64_t mask, Step next) {
  Requester requester = context_.requester;
  if (!quick_ && requester.kind == Requester::Kind::group_member) requester.id = ~requester.id;
  record.port_gid = context_.port.port().gid;
  SaRequest request{.method = method,
                    .attribute = SaAttribute::member_record,
                    .mask = mask,
                    .record = std::vector<uint8_t>(MemberRecord::kSize),
                    .requester = requester,
                    // Each try would create a group, and one whose name we never hear cannot be left.
                    .optional = !context_.mgid};
  record.store(request.record);
  request_ = context_.port.sa_.send(
      std::move(request), [mgid = context_.mgid, method, next = std::move(next)](const SaReply& reply) {
        if (!reply.message) return next({.lost_try = reply.lost_try});
        Answer answer{.status = reply.message->header.status, .lost_try = reply.lost_try};
        if (!reply.ok() || method == SaMethod::remove) return next(answer);
        answer.record = MemberRecord::load(reply.message->payload);
        const bool garbled = mgid ? answer.record.mgid != mgid : !answer.record.mgid.is_multicast();
        next(garbled ? Answer{.lost_try = true} : answer);
      });
}

// The answer has the group's record, but not the port's bits.
void GroupTransaction::look_up(bool as_member, Step next) {
  ask(SaMethod::get, {.mgid = context_.mgid}, member_mask::kMgid | (as_member ? member_mask::kPortGid : 0),
      std::move(next));
}

void GroupTransaction::set(const MemberRecord& record, uint64_t mask) {
  ask(SaMethod::set, record, mask | member_mask::kMembership, [this](const Answer& answer) {
    if (answer.lost_try && context_.mgid) context_.sa.suspect(bits_);
    if (answer.status == SaStatus::request_invalid) return explain(answer);
    if (!answer.ok() || context_.kernel.given_up()) return context_.done(answer);
    const JoinState ours = bits_ | (context_.sa.possible() & answer.record.join_state);
    context_.kernel.join(answer.record, ours, [this, answer](KernelJoin) { context_.done(answer); });
  });
}

// Finds the cause of "invalid request", by comparing the join with the group's record.
void GroupTransaction::explain(Answer refusal) {
  const GroupSeat* const asker = context_.seats.asker();
  if (asker == nullptr || asker->of_daemon()) return context_.done(refusal);
  const MemberRequest& join = asker->requests.front();
  if (!context_.mgid) {
    refusal.cause = cause_of_refusal(context_.port.port(), join, std::nullopt);
    return context_.done(refusal);
  }
  look_up(/*as_member=*/false, [this, refusal, join](const Answer& found) mutable {
    const GroupSeat* const seat = context_.seats.asker();
    if (found.ok() && seat != nullptr && !seat->account().may_use(found.record.pkey)) {
      refusal.status = SaStatus::denied;
    } else if (found.ok() || found.status == SaStatus::no_records) {
      refusal.cause = cause_of_refusal(context_.port.port(), join,
                                       found.ok() ? std::optional{found.record} : std::nullopt);
    }
    context_.done(refusal);
  });
}

void GroupTransaction::join(const GroupSeat& asker) {
  quick_ = asker.has_one_request_open();
  MemberRecord record = asker.requests.front().record;
  uint64_t mask = asker.requests.front().mask & (member_mask::kProxyJoin - 1);
  if (!context_.mgid && (mask & member_mask::kScope) == 0) {
    record.scope = kSiteLocalScope;
    mask |= member_mask::kScope;
  }
  set(record, mask);
}

void GroupTransaction::rejoin(bool name_in_doubt) {
  const auto send = [this] {
    // The old MLID is in the record but not in the mask. OpenSM keeps it where it is free.
    MemberRecord record = context_.sa.record.value_or(MemberRecord{});
    record.join_state = bits_;
    set(record.as_join(), kSameGroup | member_mask::kScope);
  };
  if (!name_in_doubt) return send();
  // A new SM starts its names over. One that exists without this port in it has been given to another group.
  look_up(/*as_member=*/false, [this, send](const Answer& group) {
    if (!group.status) return context_.done({});
    if (!group.ok()) return send();
    look_up(/*as_member=*/true, [this, send](const Answer& membership) {
      if (!membership.status) return context_.done({});
      if (membership.status != SaStatus::no_records) return send();
      context_.done(
          {.status = SaStatus::request_invalid, .cause = "the SA has given its name to another group"});
    });
  });
}

void GroupTransaction::leave_directly() {
  ask(SaMethod::remove, {.mgid = context_.mgid, .join_state = bits_}, member_mask::kMembership,
      context_.done);
}

void GroupTransaction::leave_through_kernel(const std::optional<MemberRecord>& known) {
  const bool joined_there = context_.kernel.held().contains(bits_);
  if (joined_there && bits_ == kFullMember) return drop_kernel_join();
  if (joined_there && context_.sa.record) {
    // OpenSM may have dropped this bit along with a full member's, and the kernel then does not know that we
    // have joined it again. A new join tells it, while the old one still counts.
    const Ticket outdated = context_.kernel.release(bits_);
    return join_kernel_to_leave(*context_.sa.record);
  }
  if (known) return join_kernel_to_leave(*known);
  look_up(/*as_member=*/true, [this](const Answer& found) {
    if (found.ok()) return join_kernel_to_leave(found.record);
    if (found.status == SaStatus::no_records) return context_.done({.status = SaStatus::ok});
    found.status ? leave_directly() : context_.done({});
  });
}

// A leave of our own could cut off the kernel's users. So we join there and drop that join, and the kernel
// leaves if it counts no other user. It must hold the bits that stay as well, or it would leave those too.
void GroupTransaction::join_kernel_to_leave(const MemberRecord& group) {
  const JoinState staying = context_.sa.held & (context_.seats.wanted() | kFullMember);
  context_.kernel.join(group, bits_ | staying, [this](KernelJoin news) {
    if (news == KernelJoin::held) return drop_kernel_join();
    news == KernelJoin::broken ? context_.done({}) : leave_directly();
  });
}

void GroupTransaction::drop_kernel_join() {
  context_.kernel.release(bits_).reset();
  if (context_.seats.wanted()) context_.kernel.check_soon();
  after_kernel_.start(kKernelHeadStart);
}

}  // namespace acmd
