#include "fabric/rdma_cm_groups.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "fabric/rdma_cm_channel.h"

namespace acmd {
namespace {

// The module may be loaded later.
constexpr Duration kChannelRetry = 10s;

bool lies_in(const InterfaceAddress& address, Guid port, PKey pkey) {
  return address.gid.guid == port && address.pkey.same_partition(pkey);
}

}  // namespace

struct RdmaCmGroups::Channel {
  RdmaCmChannel kernel;
  std::map<RdmaCmChannel::Id, Join*> joins;
};

class RdmaCmGroups::Join : public std::enable_shared_from_this<Join> {
 public:
  Join(Scheduler& scheduler, std::shared_ptr<Channel> channel, std::optional<RdmaCmChannel::Id> id,
       Listener listener)
      : channel_(std::move(channel)),
        id_(id),
        listener_(std::move(listener)),
        failure_(scheduler, [this] { tell(KernelJoin::unavailable, {}); }) {
    if (id_) channel_->joins[*id_] = this;
  }
  Join(const Join&) = delete;
  Join& operator=(const Join&) = delete;
  ~Join() { close(); }

  void fail_soon() { failure_.start({}); }

  void tell(KernelJoin news, Lid mlid) {
    const auto self = shared_from_this();  // The listener may drop the ticket.
    if (news != KernelJoin::held) close();
    listener_(news, mlid);
  }

 private:
  void close() {
    if (!id_) return;
    channel_->joins.erase(*id_);
    channel_->kernel.destroy(*id_);
    id_.reset();
  }

  std::shared_ptr<Channel> channel_;
  std::optional<RdmaCmChannel::Id> id_;
  Listener listener_;
  Timer failure_;
};

RdmaCmGroups::RdmaCmGroups(EventLoop& loop, Log& log) : loop_(loop), log_(log) {}

RdmaCmGroups::~RdmaCmGroups() {
  if (channel_.use_count() > 1) channel_->kernel.abandon();
}

bool RdmaCmGroups::set_addresses(std::vector<InterfaceAddress> addresses) {
  addresses_.swap(addresses);
  return std::ranges::any_of(addresses_, [&](const InterfaceAddress& now) {
    return std::ranges::none_of(addresses,
                                [&](const auto& old) { return lies_in(old, now.gid.guid, now.pkey); });
  });
}

bool RdmaCmGroups::serves(const PortInfo& port) {
  return std::ranges::any_of(addresses_,
                             [&](const auto& address) { return address.gid.guid == port.gid.guid; }) &&
         open();
}

bool RdmaCmGroups::open() {
  const TimePoint now = loop_.scheduler().now();
  if (channel_ || now < next_open_) return channel_ != nullptr;
  next_open_ = now + kChannelRetry;
  std::optional<RdmaCmChannel> kernel = RdmaCmChannel::open();
  if (!kernel) {
    // Where the device is missing, no other program can use it either.
    log_.write(Topic::fabric, errno == EPERM || errno == EACCES ? Severity::warning : Severity::verbose,
               "multicast groups are not shared with librdmacm's programs: cannot open rdma_cm: {}",
               std::strerror(errno));
    return false;
  }
  channel_ = std::make_shared<Channel>(Channel{std::move(*kernel)});
  watch_ = loop_.watch(channel_->kernel.fd(), [this](EventLoop::Ready) { read_events(); });
  return true;
}

Ticket RdmaCmGroups::join(const PortInfo& port, const MemberRecord& group, Listener listener) {
  const auto fits = [&](const auto& address) { return lies_in(address, port.gid.guid, group.pkey); };
  if (std::ranges::none_of(addresses_, fits) || !open()) return {};

  const RdmaCmChannel& kernel = channel_->kernel;
  std::optional<RdmaCmChannel::Id> id;
  for (const InterfaceAddress& address : addresses_) {
    if (!id && fits(address)) id = kernel.bind(address, group.qkey);
  }
  const auto join = std::make_shared<Join>(loop_.scheduler(), channel_, id, std::move(listener));
  const auto qkey = id ? kernel.qkey(*id) : std::nullopt;
  if (qkey && qkey != group.qkey) return {};
  if (!id || !qkey || !kernel.join(*id, group)) {
    log_.verbose(Topic::fabric, "{}: cannot join multicast group {} through rdma_cm: {}", port.id, group.mgid,
                 std::strerror(errno));
    join->fail_soon();
  }
  return Ticket{join};
}

// One event in each turn of the loop.
void RdmaCmGroups::read_events() {
  if (const auto event = channel_->kernel.next_event())
    channel_->joins.at(event->id)->tell(event->news, event->mlid);
}

}  // namespace acmd
