// A member that speaks the SA's own protocol, one MAD at a time.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "base/counters.h"
#include "mcast/member.h"

namespace acmd {

// Why a member's packet or connection came to nothing.
enum class MemberDrop : uint8_t { malformed, denied, over_limit, refused, unreachable, unread };
constexpr auto names(MemberDrop) {
  return std::to_array<std::string_view>({"mcast_malformed", "mcast_denied", "mcast_over_limit",
                                          "mcast_refused", "mcast_sa_unreachable", "mcast_unread"});
}

using Mad = std::array<uint8_t, SaMessage::kMadSize>;

// Echoes the header that all classes of MAD share. Empty where the packet is itself an answer, or too short
// to have a transaction ID.
std::optional<Mad> error_answer(Bytes packet, SaStatus status);

class MadMember : private MemberListener {
 public:
  // Gets each answer and Report, of 256 bytes. It must not call the member or destroy it.
  using Sender = std::function<void(Bytes mad)>;

  MadMember(std::shared_ptr<MemberAccount> account, MemberIdentity identity, Member::PortFinder find_port,
            Counters<MemberDrop>& drops, Sender send);

  // Takes anything. Each request that has a transaction ID gets exactly one answer.
  void receive(Bytes packet);

 private:
  void reject(Bytes packet, SaStatus status);
  void send(const SaHeader& header, const MemberRecord& record, std::string_view cause = {});
  void on_answer(const MemberRequest& request, const Ruling& ruling, const MemberRecord& record) override;
  void on_change(const MemberRecord& record) override;
  void on_interruption(const MemberRecord& record, const Ruling& why) override;
  void report(const MemberRecord& record, const Ruling& ruling);

  Counters<MemberDrop>& drops_;
  Sender send_;
  uint64_t reports_ = 0;
  Member member_;
};

}  // namespace acmd
