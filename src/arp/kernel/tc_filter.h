#pragma once

#include <memory>

#include "arp/filter.h"
#include "base/log.h"
#include "base/result.h"
#include "io/event_loop.h"

namespace acmd::arp {

// Loads filter.bpf.c and attaches it to the interface, until the result is destroyed. That takes Linux 5.8,
// CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW. It always fails in a build without libbpf.
Result<std::unique_ptr<Filter>> attach_filter(EventLoop& loop, Log& log, int interface_index);

}  // namespace acmd::arp
