#include "fabric/umad_link.h"

#include <endian.h>
#include <infiniband/umad.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "fabric/umad_port.h"
#include "ib/mad.h"

namespace acmd {
namespace {

// From Linux 6.17 on, an agent of the SA's class has 16 requests on the wire, and the rest wait for their
// replies or time-outs (get_sol_fc_max_outstanding() in core/mad.c). Unlike the kernel's own client, we
// cannot cancel a request, so lost ones would hold up all others. The link therefore has several agents.
constexpr unsigned kSlotsOfAgent = 16;
// Some adapters raise no event when another SM takes over, so this much silence is a reason to look.
constexpr Duration kSuspiciousSilence = 100ms;

class UmadLink final : public SaLink {
 public:
  UmadLink(LinkContext context, PortId port, Receiver receiver)
      : context_(std::move(context)), port_(std::move(port)), receiver_(std::move(receiver)) {}
  ~UmadLink() override { close(); }

  Result<> open() {
    const Result<int> handle = open_umad_port(port_);
    if (!handle) return tl::unexpected(handle.error());
    handle_ = *handle;
    agents_.clear();
    if (!add_agent()) return fail_errno("cannot register with the MAD layer of {}", port_);
    watch_ = context_.loop.watch(umad_get_fd(handle_), [this](EventLoop::Ready) { on_readable(); });
    return {};
  }

  void send(const PortInfo& port, Bytes message, Duration timeout) override {
    UmadBuffer buffer{message, port.sm_lid, port.sm_sl, port.pkey_index(kDefaultPKey).value_or(0)};
    if (port.grh_required) buffer.add_grh({port.gid.prefix, kSaWellKnownGuid});
    sm_lid_ = port.sm_lid;
    if (timeout > Duration::zero()) silence_.start_within(kSuspiciousSilence);
    Agent& agent = free_agent();
    if (buffer.send(handle_, agent.id, timeout)) {
      if (timeout > Duration::zero()) ++agent.open;
    } else {
      context_.drops.add(FabricDrop::sa_send_failed);
      context_.log.verbose(Topic::fabric, "{}: cannot send to the SA: {}", port_, std::strerror(errno));
    }
  }

  // Reports get an agent of their own, so that a refusal leaves the requests' agent as it is.
  bool accept_reports() override {
    std::array<long, 16 / sizeof(long)> methods{1L << UMAD_METHOD_REPORT};
    if (!has_reports_) has_reports_ = handle_ >= 0 && register_agent(methods.data()) >= 0;
    return has_reports_;
  }

 private:
  struct Agent {
    int id = -1;
    unsigned open = 0;
  };

  bool add_agent() {
    agents_.push_back({register_agent(nullptr)});
    if (agents_.back().id >= 0 || agents_.size() == 1) return agents_.back().id >= 0;
    agents_.pop_back();
    return false;
  }

  Agent& free_agent() {
    const auto least_busy = [this] { return std::ranges::min_element(agents_, {}, &Agent::open); };
    if (least_busy()->open >= kSlotsOfAgent && agents_.size() < kMostOpen / kSlotsOfAgent && handle_ >= 0)
      add_agent();
    return *least_busy();
  }

  int register_agent(long* methods) const {
    return umad_register(handle_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, methods);
  }

  // The agents and their open requests go with the descriptor.
  void close() {
    watch_ = {};
    if (handle_ >= 0) close_umad_port(std::exchange(handle_, -1));
  }

  void on_readable() {
    for (int i = 0; i < kMadsPerTurn && receive_one(); ++i) {
    }
  }

  bool receive_one() {
    UmadBuffer buffer{SaMessage::kMadSize};
    int length = SaMessage::kMadSize;
    int result = umad_recv(handle_, &buffer.header(), &length, 0);
    if (result == -ENOSPC) {
      // The message stays first in the queue, and we now know its length.
      if (static_cast<size_t>(length) > kMaxSaMessage) {
        discard_queue(length);
        return false;
      }
      buffer = UmadBuffer{static_cast<size_t>(length)};
      result = umad_recv(handle_, &buffer.header(), &length, 0);
    }
    if (result < 0) {
      if (result != -EAGAIN && result != -EINTR)
        give_up(fmt::format("cannot read from the SA: {}", std::strerror(-result)));
      return false;
    }
    const auto agent = std::ranges::find(agents_, result, &Agent::id);
    if (agent != agents_.end() && agent->open > 0) --agent->open;
    // One with a status is a request of ours that has timed out.
    if (buffer.header().status == 0) {
      const Bytes message = buffer.message().first(static_cast<size_t>(length));
      silence_.stop();
      // The old SM's host answers for it, and the port may know of a new one by now.
      const std::optional<SaMessage> parsed = SaMessage::parse(message);
      if (parsed && parsed->header.status == SaStatus::attribute_unsupported)
        context_.on_unanswered(port_.number, sm_lid_);
      receiver_(message, Lid{be16toh(buffer.header().addr.lid)});
    } else {
      context_.on_unanswered(port_.number, sm_lid_);
    }
    return true;
  }

  // The kernel has no other way to skip a message than to close the descriptor.
  void discard_queue(int length) {
    context_.drops.add(FabricDrop::sa_too_long);
    context_.log.warning(Topic::fabric, "{}: dropped an SA message of {} bytes; the limit is {}", port_,
                         length, kMaxSaMessage);
    close();
    if (const auto opened = open(); !opened) return give_up(opened.error());
    if (std::exchange(has_reports_, false)) accept_reports();
  }

  void give_up(std::string reason) {
    close();
    context_.on_failure(std::move(reason));
  }

  LinkContext context_;
  PortId port_;
  Receiver receiver_;
  Lid sm_lid_;  // Where the last message went.
  int handle_ = -1;
  std::vector<Agent> agents_;
  bool has_reports_ = false;
  EventLoop::Watch watch_;
  Timer silence_{context_.loop.scheduler(), [this] { context_.on_unanswered(port_.number, sm_lid_); }};
};

}  // namespace

bool umad_module_missing() {
  return access("/sys/class/infiniband_verbs", F_OK) == 0 &&
         access(IB_UMAD_ABI_DIR "/" IB_UMAD_ABI_FILE, F_OK) != 0;
}

Result<std::unique_ptr<SaLink>> open_umad_link(LinkContext context, const PortId& port,
                                               SaLink::Receiver receiver) {
  auto link = std::make_unique<UmadLink>(std::move(context), port, std::move(receiver));
  if (const auto opened = link->open(); !opened) return tl::unexpected(opened.error());
  return link;
}

}  // namespace acmd
