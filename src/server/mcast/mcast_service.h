// acmd/mcast.sock: each connection is one member of multicast groups, and each packet one MAD.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "config/options.h"
#include "fabric/rdma_cm_groups.h"
#include "host/resolver.h"
#include "io/event_loop.h"
#include "io/listener.h"
#include "mcast/mad_member.h"
#include "mcast/roster.h"
#include "server/mcast/journal_file.h"
#include "server/mcast/process_watch.h"

namespace acmd {

class McastService {
 public:
  // A member that lets more answers and Reports than this pile up is cut off.
  static constexpr size_t kMaxUnread = 4096;

  McastService(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver);
  McastService(const McastService&) = delete;
  McastService& operator=(const McastService&) = delete;
  // Leaves no group, and leaves the members' connections open for the keeper.
  ~McastService();

  Result<> open(const std::string& run_dir);
  // Once it is open, and before the first port: takes what concerns it out of the descriptors that the keeper
  // has held since an earlier daemon's end.
  void take_over(std::vector<int>& descriptors);
  // Call it after each change of a port.
  void follow_ports();
  void set_interface_addresses(std::vector<InterfaceAddress> addresses);
  // For later connections and joins. Members keep what they hold.
  void configure(const Options& options);

  size_t connections() const { return links_.size(); }
  const Counters<MemberDrop>& drops() const { return drops_; }

 private:
  class Link;

  bool admits(const Connection& connection) const;
  void add_link(Connection connection, bool absent);
  void drop_link(int fd);
  std::vector<Memberships*> ports() const;
  std::shared_ptr<MemberAccount> account_of(uint32_t user);
  std::optional<std::vector<PKey>> partitions_of(uint32_t user) const;

  EventLoop& loop_;
  Log& log_;
  ConnectionQuota& quota_;
  Resolver& resolver_;
  std::optional<Account> access_group_;
  std::vector<UserPartitions> confinements_;
  std::map<uint32_t, std::weak_ptr<MemberAccount>> accounts_;
  std::vector<PortId> ports_;
  Timer ports_timer_;
  RdmaCmGroups kernel_;
  std::string journal_path_;
  std::optional<JournalFile> journal_;
  std::optional<Roster> roster_;
  std::weak_ptr<std::vector<Fd>> inherited_channels_;
  ProcessWatch processes_;
  Counters<MemberDrop> drops_;
  std::map<int, std::unique_ptr<Link>> links_;  // By descriptor.
  std::optional<Listener> listener_;
};

}  // namespace acmd
