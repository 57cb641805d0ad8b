#include "fabric/umad_offers.h"

#include <endian.h>
#include <infiniband/umad_types.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "fabric/umad_port.h"

namespace acmd {
namespace {

// Not the probes' class: the kernel must go on answering those on the publisher's port.
constexpr uint8_t kOfferClass = 0x3B;
constexpr std::array<uint8_t, 3> kOfferOui{0x02, 0xAC, 0x4D};
constexpr uint16_t kOfferAttribute = 0x0011;

static_assert(sizeof(umad_vendor_packet::data) == sizeof(map::MadData));

class OfferPort {
 public:
  // Gets null once nothing more can be read. Returns whether this is still there, and wants more.
  using Receiver = std::function<bool(UmadBuffer*)>;

  OfferPort() = default;
  OfferPort(const OfferPort&) = delete;
  OfferPort& operator=(const OfferPort&) = delete;
  ~OfferPort() {
    watch_ = {};
    if (handle_ >= 0) close_umad_port(handle_);
  }

  Result<> open(EventLoop& loop, const PortId& port, bool serves) {
    const Result<int> handle = open_umad_port(port);
    if (!handle) return tl::unexpected(handle.error());
    handle_ = *handle;
    std::array<uint8_t, 3> oui = kOfferOui;
    std::array<long, 16 / sizeof(long)> methods{1L << UMAD_METHOD_GET};
    agent_ = umad_register_oui(handle_, kOfferClass, /*rmpp_version=*/0, oui.data(),
                               serves ? methods.data() : nullptr);
    if (agent_ < 0) return fail("cannot take queries on {}, where another publisher may be running", port);
    watch_ =
        loop.watch(umad_get_fd(handle_), [this](EventLoop::Ready) { receive(handle_, Receiver{receiver}); });
    return {};
  }

  bool send(UmadBuffer& buffer, Duration timeout) const { return buffer.send(handle_, agent_, timeout); }

  Receiver receiver;
  uint32_t last_transaction = 0;

 private:
  static void receive(int handle, const Receiver& receiver) {
    UmadBuffer buffer{sizeof(umad_vendor_packet)};
    for (int i = 0; i < kMadsPerTurn; ++i) {
      int length = sizeof(umad_vendor_packet);
      const int result = umad_recv(handle, &buffer.header(), &length, 0);
      if (result == -EAGAIN || result == -EINTR || !receiver(result < 0 ? nullptr : &buffer)) return;
    }
  }

  int handle_ = -1;
  int agent_ = -1;
  EventLoop::Watch watch_;
};

void reply_to(const OfferPort& port, const OfferAgent& agent, UmadBuffer& buffer) {
  auto mad = load_host<umad_vendor_packet>(buffer.message(), 0);
  if (buffer.header().status != 0 || mad.mad_hdr.method != UMAD_METHOD_GET) return;
  ib_mad_addr_t& address = buffer.header().addr;
  mad.mad_hdr.method = UMAD_METHOD_GET_RESP;
  if (be16toh(mad.mad_hdr.attr_id) == kOfferAttribute) {
    std::ranges::copy(agent.answer(mad.data, {be16toh(address.lid)},
                                   address.grh_present != 0 ? Gid::load(address.gid) : Gid{}),
                      mad.data);
  } else {
    mad.mad_hdr.status = htobe16(UMAD_STATUS_ATTR_NOT_SUPPORTED);
  }
  store_host(buffer.message(), 0, mad);
  address.qkey = htobe32(kManagementQKey);
  port.send(buffer, {});
}

}  // namespace

struct OfferAskers::IdlePorts : std::map<PortId, std::unique_ptr<OfferPort>> {};

class OfferAskers::Asker {
 public:
  Asker(OfferAskers& all, PortId port, const OfferRequest& request, MapLink::OfferDone done)
      : all_(all),
        id_(std::move(port)),
        request_(request),
        done_(std::move(done)),
        timer_(all.loop_.scheduler(), [this] { try_again(); }) {
    // The question that has prompted it goes to the SA first.
    timer_.start({});
  }

 private:
  bool open() {
    const auto idle = all_.idle_->extract(id_);
    port_ = idle ? std::move(idle.mapped()) : std::make_unique<OfferPort>();
    port_->receiver = [this](UmadBuffer* buffer) { return take(buffer); };
    return idle || port_->open(all_.loop_, id_, /*serves=*/false);
  }

  void keep_open() {
    port_->receiver = [&idle = *all_.idle_, id = id_](const UmadBuffer* buffer) {
      if (buffer == nullptr) idle.erase(id);
      return buffer != nullptr;
    };
    (*all_.idle_)[id_] = std::move(port_);
  }

  void try_again() {
    if (sent_ == request_.tries || (sent_ == 0 && !open())) return finish({});
    ++sent_;
    umad_vendor_packet mad{};
    mad.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                   .mgmt_class = kOfferClass,
                   .class_version = 1,
                   .method = UMAD_METHOD_GET,
                   .tid = htobe64(++port_->last_transaction),  // The kernel fills in the upper half.
                   .attr_id = htobe16(kOfferAttribute)};
    std::ranges::copy(kOfferOui, mad.oui);
    std::ranges::copy(request_.query, mad.data);
    UmadBuffer buffer{std::bit_cast<std::array<uint8_t, sizeof mad>>(mad), request_.lid, request_.sl,
                      request_.pkey_index};
    if (request_.gid) buffer.add_grh(request_.gid);
    buffer.header().addr.hop_limit = 1;
    if (!port_->send(buffer, MapLink::kOfferTimeout)) return finish({});
    timer_.start(MapLink::kOfferTimeout / request_.tries);
  }

  bool take(UmadBuffer* buffer) {
    if (buffer == nullptr) {
      finish({});
      return false;
    }
    // One with a status is a query of ours that has timed out. A reply to an earlier asker would be misdated.
    const auto mad = load_host<umad_vendor_packet>(buffer->message(), 0);
    const auto transaction = static_cast<uint32_t>(be64toh(mad.mad_hdr.tid));
    if (buffer->header().status != 0 || port_->last_transaction - transaction >= sent_) return true;
    const bool offered = mad.mad_hdr.status == 0;
    if (offered) keep_open();
    finish(OfferReply{{be16toh(buffer->header().addr.lid)},
                      offered ? std::optional{std::to_array(mad.data)} : std::nullopt});
    return false;
  }

  // The callback may destroy this.
  void finish(const std::optional<OfferReply>& reply) {
    timer_.stop();
    const MapLink::OfferDone done = std::move(done_);
    port_.reset();
    done(reply);
  }

  OfferAskers& all_;
  PortId id_;
  OfferRequest request_;
  MapLink::OfferDone done_;
  unsigned sent_ = 0;
  std::unique_ptr<OfferPort> port_;
  Timer timer_;
};

OfferAskers::OfferAskers(EventLoop& loop) : loop_(loop), idle_(std::make_unique<IdlePorts>()) {}

OfferAskers::~OfferAskers() = default;

Ticket OfferAskers::ask(const PortId& port, const OfferRequest& request, MapLink::OfferDone done) {
  return Ticket{std::make_shared<Asker>(*this, port, request, std::move(done))};
}

Result<Ticket> serve_offers_by_umad(EventLoop& loop, const PortId& port, OfferAgent agent) {
  auto served = std::make_shared<OfferPort>();
  served->receiver = [&own = *served, agent = std::move(agent)](UmadBuffer* buffer) {
    buffer != nullptr ? reply_to(own, agent, *buffer) : agent.on_failure();
    return buffer != nullptr;
  };
  return served->open(loop, port, /*serves=*/true).map([&] { return Ticket{served}; });
}

}  // namespace acmd
