#include "server/mcast/mcast_service.h"

#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "mcast/memberships.h"
#include "server/mcast/member_connections.h"

namespace acmd {
namespace {

// By the groups that the process had when it connected.
bool peer_is_in_group(int socket, gid_t group) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return false;
  if (credentials.gid == group) return true;
  size = 0;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // Fails, and gives the size.
  std::vector<gid_t> groups(size / sizeof(gid_t));
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0 &&
         std::ranges::find(groups, group) != groups.end();
}

// A socket's cookie stays with it from one process to another, and no other socket ever gets it.
MemberIdentity identity_of(const Connection& connection) {
  MemberIdentity identity{.pid = static_cast<uint32_t>(connection.peer.pid),
                          .uid = connection.peer.requester.id};
  socklen_t size = sizeof identity.connection;
  ::getsockopt(connection.fd.get(), SOL_SOCKET, SO_COOKIE, &identity.connection, &size);
  return identity;
}

}  // namespace

class McastService::Link {
 public:
  // An absent member's connection was made to an earlier daemon. All that it can still do is to end.
  Link(McastService& service, Roster& roster, Connection connection, bool absent)
      : service_(service),
        roster_(roster),
        connection_(std::move(connection)),
        identity_(identity_of(connection_)),
        absent_(absent),
        watch_(service.loop_.watch(fd(), [this](EventLoop::Ready) {
          if (!serve()) service_.drop_link(fd());
        })) {
    if (absent) {
      announce_absence(fd());
      roster.keep(identity_);
    } else if (service.admits(connection_)) {
      member_.emplace(
          service.account_of(identity_.uid), identity_,
          [&roster](const MemberRequest& request) { return roster.port_for(request); }, service.drops_,
          [this](Bytes mad) { send(mad); });
    }
  }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() {
    if (absent_) roster_.release(identity_.connection);
  }

  const Peer& peer() const { return connection_.peer; }
  void leave_open() { connection_.fd.release(); }

 private:
  int fd() const { return connection_.fd.get(); }

  bool serve() {
    if (absent_) return drain_member(fd());
    return unsent_.empty() ? receive() : flush();
  }

  // One packet in each turn of the loop, so that a flood delays nobody else. False ends the connection.
  bool receive() {
    std::array<uint8_t, SaMessage::kMadSize + 1> buffer{};
    const ssize_t size = ::recv(fd(), buffer.data(), buffer.size(), 0);
    if (size < 0) return errno == EAGAIN;
    if (size == 0 && hung_up(fd(), HangUp::sends_no_more)) return false;
    const Bytes packet{buffer.data(), static_cast<size_t>(size)};

    if (!member_) {
      service_.log_.warning({Topic::daemon, connection_.peer.requester},
                            "{} may not join multicast groups: see mcast_access_group", connection_.peer);
      refuse(packet, SaStatus::denied, MemberDrop::denied);
      return false;
    }
    if (connection_.share.over_limit()) {
      refuse(packet, SaStatus::no_resources, MemberDrop::over_limit);
    } else {
      member_->receive(packet);
    }
    return true;
  }

  void refuse(Bytes packet, SaStatus status, MemberDrop reason) {
    service_.drops_.add(reason);
    if (const auto answer = error_answer(packet, status)) send(*answer);
  }

  // The member is at work here and must not be destroyed, so a failure is left for flush() to find.
  void send(Bytes mad) {
    if (unsent_.empty() && ::send(fd(), mad.data(), mad.size(), MSG_NOSIGNAL) >= 0) return;
    if (unsent_.size() == kMaxUnread) {
      service_.drops_.add(MemberDrop::unread);
      ::shutdown(fd(), SHUT_RDWR);
      return;
    }
    store_bytes(unsent_.emplace_back(), 0, mad);
    watch_.want(/*read=*/false, /*write=*/true);
  }

  bool flush() {
    for (; !unsent_.empty(); unsent_.pop_front()) {
      if (::send(fd(), unsent_.front().data(), unsent_.front().size(), MSG_NOSIGNAL) < 0)
        return errno == EAGAIN;
    }
    watch_.want(/*read=*/true, /*write=*/false);
    return true;
  }

  McastService& service_;
  Roster& roster_;
  Connection connection_;
  MemberIdentity identity_;
  bool absent_;
  EventLoop::Watch watch_;
  std::list<Mad> unsent_;
  std::optional<MadMember> member_;  // Empty where the user may not be one.
};

McastService::McastService(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver)
    : loop_(loop),
      log_(log),
      quota_(quota),
      resolver_(resolver),
      ports_timer_(loop.scheduler(), [this] { follow_ports(); }),
      kernel_(loop, log),
      processes_(loop, quota, [this](int fd) { drop_link(fd); }) {}

McastService::~McastService() {
  if (roster_) roster_->freeze();
  for (const auto& [fd, link] : links_) link->leave_open();
  if (const auto channels = inherited_channels_.lock()) {
    for (Fd& channel : *channels) channel.release();
  }
}

Result<> McastService::open(const std::string& run_dir) {
  // The peer's credentials decide, and not the file's mode: so a reload can change who may join.
  auto socket = listen_unix(run_dir + kMcastSocket, SocketType::seqpacket, kAnyoneMayConnect);
  if (!socket) return tl::unexpected(socket.error());
  journal_path_ = run_dir + "/acmd/mcast.journal";
  listener_.emplace(loop_, log_, quota_, std::move(*socket),
                    [this](Connection connection) { add_link(std::move(connection), /*absent=*/false); });
  return {};
}

void McastService::take_over(std::vector<int>& descriptors) {
  const auto channels = std::make_shared<std::vector<Fd>>();
  std::vector<Fd> members;
  Fd journal_copy;
  for (const int kept : std::exchange(descriptors, {})) {
    if (is_member_connection(kept)) {
      members.emplace_back(kept);
    } else if (is_rdma_cm_channel(kept)) {
      channels->emplace_back(kept);
    } else if (is_journal_copy(kept)) {
      journal_copy = Fd{kept};
    } else {
      descriptors.push_back(kept);
    }
  }
  Journal& journal = journal_.emplace(log_, journal_path_, std::move(journal_copy)).journal();
  Roster& roster = roster_.emplace(loop_.scheduler(), journal, kernel_, [this] { return ports(); });
  for (Fd& member : members) {
    if (hung_up(member.get(), HangUp::sends_no_more)) continue;
    const Peer peer = Peer::of(member.get());
    add_link({std::move(member), peer, quota_.readmit(peer.requester)}, /*absent=*/true);
  }
  if (!links_.empty()) log_.info(Topic::daemon, "took over {} members of multicast groups", links_.size());
  inherited_channels_ = channels;
  if (!channels->empty()) roster.inherit(Ticket{channels});
}

void McastService::add_link(Connection connection, bool absent) {
  const int fd = connection.fd.get();
  if (!roster_ || !processes_.add(connection.peer, fd)) return;
  links_.emplace(fd, std::make_unique<Link>(*this, *roster_, std::move(connection), absent));
}

void McastService::drop_link(int fd) {
  const auto dropped = links_.extract(fd);
  processes_.remove(dropped.mapped()->peer(), fd);
}

void McastService::follow_ports() {
  if (!roster_ || !journal_) return;
  ports_.clear();
  for (const PortView& view : resolver_.ports()) {
    ports_.push_back(view.info.id);
    // No event says when a port that cannot reach the SA has come right.
    const bool cut_off = view.info.active() && resolver_.memberships(view.info.id) == nullptr;
    if (cut_off && !journal_->journal().empty()) ports_timer_.start(1s);
  }
  roster_->follow_ports();
}

std::vector<Memberships*> McastService::ports() const {
  std::vector<Memberships*> ports;
  for (const PortId& id : ports_) {
    if (Memberships* port = resolver_.memberships(id)) ports.push_back(port);
  }
  return ports;
}

void McastService::set_interface_addresses(std::vector<InterfaceAddress> addresses) {
  if (kernel_.set_addresses(std::move(addresses)) && roster_) roster_->on_kernel_change();
}

void McastService::configure(const Options& options) {
  access_group_ = options.mcast_access_group;
  confinements_ = options.mcast_user_pkeys;
  for (const auto& [user, weak] : accounts_) {
    if (const auto account = weak.lock()) account->partitions = partitions_of(user);
  }
}

bool McastService::admits(const Connection& connection) const {
  return connection.peer.privileged() ||
         (access_group_ && peer_is_in_group(connection.fd.get(), access_group_->id));
}

std::shared_ptr<MemberAccount> McastService::account_of(uint32_t user) {
  if (auto account = accounts_[user].lock()) return account;
  std::erase_if(accounts_, [](const auto& entry) { return entry.second.expired(); });
  auto account = std::make_shared<MemberAccount>(
      MemberAccount{.requester = {Requester::Kind::group_member, user}, .partitions = partitions_of(user)});
  accounts_[user] = account;
  return account;
}

std::optional<std::vector<PKey>> McastService::partitions_of(uint32_t user) const {
  const auto found = std::ranges::find(confinements_, user, [](const auto& entry) { return entry.user.id; });
  if (found == confinements_.end()) return std::nullopt;
  return found->pkeys;
}

}  // namespace acmd
