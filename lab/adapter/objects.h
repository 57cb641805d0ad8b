// The verbs objects. Each extends the structure that libibverbs shows to programs.
#pragma once

#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <deque>

#include "adapter/hub.h"

namespace lab {

struct Device : ibv_device {
  DeviceInfo info;
};

struct Context : verbs_context {
  Fd events;
  int objects = 0;

  const DeviceInfo& info() const { return static_cast<const Device*>(context.device)->info; }
  bool has_port(unsigned port) const { return port >= 1 && port <= info().ports; }
  std::optional<PortInfo> port(unsigned number) const { return lab::query_port({info().handle, number}); }
  // False once the device has failed or gone.
  bool alive() const;
  void await_firmware() const { lab::await_firmware(info().handle); }
};

inline Context& context_of(ibv_context* context) { return *static_cast<Context*>(verbs_get_ctx(context)); }

struct Region : ibv_mr {
  unsigned access;
};

struct Domain : ibv_pd {
  std::vector<const Region*> regions;
  int users = 0;

  bool covers(const ibv_sge& entry, unsigned access) const;
};

struct AddressHandle : ibv_ah {
  ibv_ah_attr attributes;
};

struct QueuePair;
struct CompletionQueue;

// Its descriptor is an epoll set of `signal` and of the sockets of the queue pairs that report to it.
struct Channel : ibv_comp_channel {
  Fd set, signal;
  std::deque<CompletionQueue*> events;
};

struct Completion {
  ibv_wc entry;
  QueuePair* queue_pair;
  size_t sends;  // Places in the send queue that polling it frees.
};

struct CompletionQueue : ibv_cq {
  std::deque<Completion> entries;
  bool armed = false;
  unsigned events_taken = 0;

  void push(const Completion& completion);
};

struct Receive {
  uint64_t id;
  std::vector<ibv_sge> entries;
};

struct QueuePair : ibv_qp {
  Fd socket;
  ibv_qp_cap capacity;
  bool signal_all;
  QueuePairState settings{};
  std::deque<Receive> receives;
  size_t unpolled_receives = 0;
  std::deque<const ibv_ah*> sends;  // Posted, and not yet known by the program to be complete.
  size_t unsignalled = 0;
  std::vector<Attachment> attachments;

  // Hardware places a datagram when it arrives. To the program it is the same if we do so before any call
  // that could tell the difference.
  void take_arrivals();
  void enter(ibv_qp_state next);
};

std::vector<QueuePair*>& queue_pairs();

int poll_cq(ibv_cq* cq, int count, ibv_wc* out);
int req_notify_cq(ibv_cq* cq, int solicited_only);
int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** bad);
int post_recv(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** bad);

constexpr int kMaxWorkRequests = 16384;
constexpr int kMaxCompletions = 4194303;
constexpr int kMaxScatterEntries = 30;
constexpr unsigned kMaxInlineData = 512;

inline bool has_capability(int capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[2]{};
  return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective >> capability & 1) != 0;
}

}  // namespace lab
