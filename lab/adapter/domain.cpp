// libibverbs: protection domains, memory regions and address handles.
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "adapter/objects.h"

#undef ibv_reg_mr
#ifndef MADV_POPULATE_WRITE  // glibc before 2.35.
#define MADV_POPULATE_WRITE 23
#endif

using namespace lab;  // NOLINT(google-build-using-namespace): the library's calls are global.

bool Domain::covers(const ibv_sge& entry, unsigned access) const {
  return std::ranges::any_of(regions, [&](const Region* region) {
    const auto start = reinterpret_cast<uint64_t>(region->addr);
    return region->lkey == entry.lkey && (region->access & access) == access && entry.addr >= start &&
           entry.addr + entry.length <= start + region->length;
  });
}

ibv_pd* ibv_alloc_pd(ibv_context* verbs) {
  context_of(verbs).await_firmware();
  const auto lock = lock_adapter();
  if (!context_of(verbs).alive()) return null_with<ibv_pd>(EIO);
  auto* domain = new Domain{};
  domain->context = verbs;
  ++context_of(verbs).objects;
  return domain;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  context_of(pd->context).await_firmware();
  const auto lock = lock_adapter();
  auto* domain = static_cast<Domain*>(pd);
  if (domain->users > 0 || !domain->regions.empty()) {
    return violation("in-use", "ibv_dealloc_pd with regions, address handles or queue pairs left", EBUSY);
  }
  --context_of(pd->context).objects;
  delete domain;
  return 0;
}

namespace {

size_t registered_bytes = 0;

int memlock_error(size_t more) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (registered_bytes + more <= limit.rlim_cur || has_capability(CAP_IPC_LOCK)) return 0;
  return limit.rlim_cur == 0 ? EPERM : ENOMEM;
}

}  // namespace

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t /*iova*/, unsigned access) {
  context_of(pd->context).await_firmware();
  const auto lock = lock_adapter();
  static uint32_t last_key = 0x1000;
  if (!context_of(pd->context).alive()) return null_with<ibv_mr>(EIO);
  if (!address || length == 0) return null_with<ibv_mr>(violation("memory", "ibv_reg_mr of no memory"));
  if (const int error = memlock_error(length)) return null_with<ibv_mr>(error);
  registered_bytes += length;
  // Pinned pages count as the program's memory from now on, not from their first use.
  const size_t lead = reinterpret_cast<uintptr_t>(address) % static_cast<size_t>(getpagesize());
  madvise(static_cast<char*>(address) - lead, lead + length, MADV_POPULATE_WRITE);
  auto* region = new Region{};
  region->context = pd->context;
  region->pd = pd;
  region->addr = address;
  region->length = length;
  region->lkey = region->rkey = ++last_key;
  region->access = access;
  static_cast<Domain*>(pd)->regions.push_back(region);
  return region;
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, 0, static_cast<unsigned>(access));
}

int ibv_dereg_mr(ibv_mr* mr) {
  context_of(mr->context).await_firmware();
  const auto lock = lock_adapter();
  for (QueuePair* queue_pair : queue_pairs()) queue_pair->take_arrivals();
  auto* region = static_cast<Region*>(mr);
  std::erase(static_cast<Domain*>(mr->pd)->regions, region);
  registered_bytes -= region->length;
  delete region;
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
  const auto lock = lock_adapter();
  const auto refuse = [](const char* why) { return null_with<ibv_ah>(violation("address", why)); };
  const Context& context = context_of(pd->context);
  if (!context.has_port(attributes->port_num)) return refuse("ibv_create_ah on a port that does not exist");
  if (attributes->sl > 15) return refuse("ibv_create_ah with an SL above 15");
  if (attributes->static_rate == 1 || attributes->static_rate > 24) {
    return refuse("ibv_create_ah with a static rate that is no rate code");
  }
  if (attributes->is_global && attributes->grh.sgid_index != 0) {
    return refuse("ibv_create_ah with an empty entry of the GID table");
  }
  if (!attributes->is_global) {
    if (attributes->dlid >= kFirstMulticastLid) return refuse("ibv_create_ah for multicast with no GRH");
    const auto port = context.port(attributes->port_num);
    if (port && port->grh_required) return refuse("ibv_create_ah with no GRH on a port that needs one");
  }
  if (!context.alive()) return null_with<ibv_ah>(EIO);
  auto* handle = new AddressHandle{};
  handle->context = pd->context;
  handle->pd = pd;
  handle->attributes = *attributes;
  ++static_cast<Domain*>(pd)->users;
  return handle;
}

int ibv_init_ah_from_wc(ibv_context* /*verbs*/, uint8_t port, ibv_wc* wc, ibv_grh* grh, ibv_ah_attr* out) {
  *out = {.dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = port};
  if (!(wc->wc_flags & IBV_WC_GRH)) return 0;
  // libibverbs looks for the destination in the port's GID table, where no MGID is.
  if (grh->dgid.raw[0] == 0xFF) return -1;
  const uint32_t flow = be32toh(grh->version_tclass_flow);
  out->is_global = 1;
  out->grh = {grh->sgid, flow & 0xFFFFF, 0, grh->hop_limit, static_cast<uint8_t>(flow >> 20)};
  return 0;
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port) {
  ibv_ah_attr attributes;
  if (ibv_init_ah_from_wc(pd->context, port, wc, grh, &attributes) != 0) return null_with<ibv_ah>(ENOENT);
  return ibv_create_ah(pd, &attributes);
}

int ibv_destroy_ah(ibv_ah* ah) {
  const auto lock = lock_adapter();
  for (const QueuePair* queue_pair : queue_pairs()) {
    if (queue_pair->state == IBV_QPS_RTS && std::ranges::count(queue_pair->sends, ah) > 0) {
      return violation("in-use", "ibv_destroy_ah before its send's completion was polled", EBUSY);
    }
  }
  --static_cast<Domain*>(ah->pd)->users;
  delete static_cast<AddressHandle*>(ah);
  return 0;
}
