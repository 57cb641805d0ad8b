// An endpoint's way to its peers: a queue pair, and the multicast groups that it is attached to.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/spaced_timer.h"
#include "mcast/held_group.h"
#include "port/port.h"
#include "protocol/peer.h"

namespace acmd {

class PeerChannel {
 public:
  struct Hooks {
    std::function<void(const PeerMessage&, const PeerSender&)> on_message;
    std::function<void()> on_change;  // Of ready() or refused(), and after each rejoin.
  };

  PeerChannel(Environment& env, Port& port, PKey partition, Hooks hooks);

  // It takes no memory and joins nothing until it is wanted. From then on, sync() follows the port and the
  // options.
  void want();
  void sync();
  // Leaves the groups, for good.
  void close();

  bool ready() const;
  bool refused() const;
  void hurry();
  // As hurry(), after a wait that is short on a fabric of any size.
  void join_soon();

  // These two fill in our groups. While not ready, the request is lost.
  void multicast(PeerMessage request);
  void unicast(PeerMessage request, const PeerSender& peer);
  // Says whether the address that was asked for is ours.
  void reply(uint64_t transaction, const PeerSender& asker, const MemberRecord& group, bool ours);
  // The record of the last of `mgids` that we have joined too.
  const MemberRecord* best_common(std::span<const Gid> mgids) const;
  const MemberRecord* best_group() const;

  const std::string& error() const { return error_; }
  std::vector<PeerGroupView> view() const;

 private:
  struct Joined {
    PeerGroupName name;
    std::optional<HeldGroup> held;
    std::optional<MemberRecord> attached;
  };
  // A stock peer notices that we have a new LID only when our queue pair is new too.
  struct LinkIdentity {
    bool operator==(const LinkIdentity&) const = default;

    PeerLink::Settings settings;
    Gid gid;
    Lid lid;
  };

  void sync_link(const LinkIdentity& identity);
  void on_settled(const Result<>& outcome);
  void sync_groups();
  void sync_attachment(Joined& group);
  void detach(Joined& group);
  void report_error(const std::string& error);
  void send_request(PeerMessage message, const PeerSender* peer);
  void receive(Bytes bytes, const PeerSender& sender);

  Environment& env_;
  Port& port_;
  PKey partition_;
  Hooks hooks_;
  bool wanted_ = false;
  bool closed_ = false;
  std::unique_ptr<PeerLink> link_;
  LinkIdentity identity_;
  std::list<Joined> groups_;  // Least preferred first.
  std::string error_;
  Backoff retry_backoff_{200ms, 5min};
  Timer retry_timer_;
  SpacedTimer first_join_timer_;
};

}  // namespace acmd
