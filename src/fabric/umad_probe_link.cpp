#include "fabric/umad_probe_link.h"

#include <endian.h>
#include <infiniband/umad_types.h>

#include <algorithm>
#include <array>
#include <bit>

#include "fabric/umad_port.h"

namespace acmd {
namespace {

// Classes 0x30 to 0x4F are told apart by an OUI (IBA 1.3, section 16.5). This one is locally administered, so
// no vendor's agent can have it.
constexpr uint8_t kProbeClass = 0x3A;
constexpr std::array<uint8_t, 3> kProbeOui{0x02, 0xAC, 0x4D};
constexpr uint16_t kProbeAttribute = 0x0010;

class UmadProbeLink final : public ProbeLink {
 public:
  UmadProbeLink(LinkContext context, int handle, Receiver receiver)
      : context_(std::move(context)), handle_(handle), receiver_(std::move(receiver)) {}
  ~UmadProbeLink() override {
    watch_ = {};
    close_umad_port(handle_);
  }

  // The agent serves no method, so that this host's kernel goes on answering the probes of others.
  bool register_agent() {
    std::array<uint8_t, 3> oui = kProbeOui;
    agent_ = umad_register_oui(handle_, kProbeClass, /*rmpp_version=*/0, oui.data(), nullptr);
    if (agent_ < 0) return false;
    watch_ = context_.loop.watch(umad_get_fd(handle_), [this](EventLoop::Ready) { on_readable(); });
    return true;
  }

  void send(const ProbeRequest& probe, Duration timeout) override {
    umad_vendor_packet mad{};
    mad.mad_hdr.base_version = UMAD_BASE_VERSION;
    mad.mad_hdr.mgmt_class = kProbeClass;
    mad.mad_hdr.class_version = 1;
    mad.mad_hdr.method = UMAD_METHOD_GET;
    mad.mad_hdr.tid = htobe64(probe.transaction);
    mad.mad_hdr.attr_id = htobe16(kProbeAttribute);
    std::ranges::copy(kProbeOui, mad.oui);
    UmadBuffer buffer{std::bit_cast<std::array<uint8_t, sizeof mad>>(mad), probe.lid, probe.sl,
                      probe.pkey_index};
    buffer.add_grh(probe.gid);
    buffer.header().addr.hop_limit = 1;
    if (!buffer.send(handle_, agent_, timeout)) context_.drops.add(FabricDrop::probe_send_failed);
  }

 private:
  void on_readable() {
    UmadBuffer buffer{sizeof(umad_vendor_packet)};
    for (int i = 0; i < kMadsPerTurn; ++i) {
      int length = sizeof(umad_vendor_packet);
      if (const int result = umad_recv(handle_, &buffer.header(), &length, 0); result < 0) {
        if (result == -EAGAIN || result == -EINTR) return;
        watch_ = {};
        return context_.on_failure(fmt::format("cannot read replies to probes: {}", std::strerror(-result)));
      }
      // One with a status is a probe of ours that has timed out.
      if (buffer.header().status != 0) continue;
      umad_hdr header;
      std::memcpy(&header, buffer.message().data(), sizeof header);
      receiver_(static_cast<uint32_t>(be64toh(header.tid)), Lid{be16toh(buffer.header().addr.lid)});
    }
  }

  LinkContext context_;
  int handle_;
  Receiver receiver_;
  int agent_ = -1;
  EventLoop::Watch watch_;
};

}  // namespace

Result<std::unique_ptr<ProbeLink>> open_umad_probe_link(LinkContext context, const PortId& port,
                                                        ProbeLink::Receiver receiver) {
  const Result<int> handle = open_umad_port(port);
  if (!handle) return tl::unexpected(handle.error());
  auto link = std::make_unique<UmadProbeLink>(std::move(context), *handle, std::move(receiver));
  if (!link->register_agent()) return fail_errno("cannot register for probes with the MAD layer of {}", port);
  return link;
}

}  // namespace acmd
