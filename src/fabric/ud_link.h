// An endpoint's way to its peers: one UD queue pair.
#pragma once

#include <memory>

#include "fabric/device.h"
#include "fabric/link_context.h"
#include "interfaces/fabric.h"

namespace acmd {

// The size of every message of the peer protocol.
inline constexpr size_t kMaxDatagram = 256;
// How many messages may wait for room in the send queue. Further ones are dropped.
inline constexpr size_t kMaxWaitingDatagrams = 4096;

// Depths beyond the adapter's limits are lowered to them.
std::unique_ptr<PeerLink> open_ud_link(LinkContext context, std::shared_ptr<Device> device, uint8_t port,
                                       const PeerLink::Settings& settings, PeerLink::Receiver receiver);

}  // namespace acmd
