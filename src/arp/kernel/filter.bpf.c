// The tc programs of one IPoIB interface. They drop nothing, and always let the next filter see the packet.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/pkt_cls.h>
// These need the types above.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "filter_layout.h"

// Before Linux 5.10, and on some processors since, a program cannot have both tail calls and functions.
#define HELPER static __always_inline

enum {
  // On the way out, the link address lies before IPoIB's own four bytes: see ipoib_hard_header().
  kLinkSize = 20,
  kHeaderSize = kLinkSize + 4,
  kArpSize = 56,
  kDiscoverySize = 88,  // IPv6's header, the message, and one option with a link address.
  kPacketFamily = 17,   // AF_PACKET
  kSeenIndex = 0xac00,  // The qdisc gred, which alone reads tc_index, takes its last four bits.
  kSecondNs = 1000000000,
  kUnreadLimitNs = kSecondNs / 10,
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, kFilterMaxHints);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct FilterAddress);
  __type(value, struct FilterHint);
} hints SEC(".maps");

// The interface's own addresses, each with the time until which the daemon is not told that it was asked for.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, kFilterMaxWatched);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct FilterAddress);
  __type(value, __u64);
} watched SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 17);
} events SEC(".maps");

// A filter outlives its process. So it only jumps through this table, which the kernel empties once the last
// descriptor for it is closed: the rest then goes, with all hints, however the daemon has ended.
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 2);
  __type(key, __u32);
  __type(value, __u32);
} programs SEC(".maps");

struct FilterState state;

// What ARP and neighbour discovery have in common.
struct Message {
  struct FilterAddress sender;  // Who has `link`.
  struct FilterAddress target;
  __u32 link[5];
  __u32 asks, announces;

  // Room to work in.
  __u32 words[kDiscoverySize / 4];
  struct FilterEvent event;
  struct FilterHint heard;
};

// Not on the stack: without CAP_PERFMON, Linux 6.1's verifier refuses some orders of writing a structure
// there.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Message);
} scratch SEC(".maps");

HELPER int same_words(const __u32* one, const __u32* other, int count) {
  __u32 difference = 0;
  for (int i = 0; i < count; i++) difference |= one[i] ^ other[i];
  return difference == 0;
}

HELPER void map_ipv4(struct FilterAddress* address, __u32 ipv4) {
  address->words[0] = address->words[1] = 0;
  address->words[2] = bpf_htonl(0xffff);
  address->words[3] = ipv4;
}

HELPER int read_arp(struct __sk_buff* skb, struct Message* message) {
  __u32* const words = message->words;
  if (bpf_skb_load_bytes_relative(skb, 0, words, kArpSize, BPF_HDR_START_NET) != 0) return 0;
  message->asks = words[1] == bpf_htonl(0x14040001);
  if (words[0] != bpf_htonl(0x00200800) || (!message->asks && words[1] != bpf_htonl(0x14040002))) return 0;
  __builtin_memcpy(message->link, words + 2, kLinkSize);
  map_ipv4(&message->sender, words[7]);
  map_ipv4(&message->target, words[13]);
  message->announces = words[7] == words[13];
  message->asks = message->asks && !message->announces;
  // A check for a duplicate address has no sender, and neither has the daemon's test.
  return words[7] != 0 || skb->mark == kFilterTestMark;
}

HELPER int read_discovery(struct __sk_buff* skb, struct Message* message) {
  __u32* const words = message->words;
  const __u8* const bytes = (const __u8*)words;
  if (skb->len > kHeaderSize + kDiscoverySize ||
      bpf_skb_load_bytes_relative(skb, 0, words, kDiscoverySize, BPF_HDR_START_NET) != 0) {
    return 0;
  }
  // ICMPv6, from this link. A check for a duplicate address has no link address, and so ends here too.
  if (bytes[6] != 58 || bytes[7] != 255 || bytes[65] != 3) return 0;
  message->asks = bytes[40] == 135 && bytes[64] == 1;
  if (!message->asks && (bytes[40] != 136 || bytes[64] != 2)) return 0;
  __builtin_memcpy(message->link, words + 17, kLinkSize);
  __builtin_memcpy(&message->target, words + 12, sizeof(message->target));
  message->sender = message->target;
  if (message->asks) __builtin_memcpy(&message->sender, words + 2, sizeof(message->sender));
  message->announces = !message->asks && bytes[24] == 0xff;
  return 1;
}

// Null for any other packet.
HELPER struct Message* read_message(struct __sk_buff* skb) {
  const __u32 only = 0;
  struct Message* const message = bpf_map_lookup_elem(&scratch, &only);
  if (!message) return 0;
  const int read =
      skb->protocol == bpf_htons(ETH_P_ARP) ? read_arp(skb, message) : read_discovery(skb, message);
  return read ? message : 0;
}

HELPER int is_group(const __u32* link) { return bpf_ntohl(link[1]) >> 24 == 0xff; }

HELPER int tell(__u32 kind, struct Message* message) {
  message->event.kind = kind;
  message->event.source = message->sender;
  message->event.target = message->target;
  return bpf_ringbuf_output(&events, &message->event, sizeof(message->event), 0) == 0;
}

// Only the daemon asks the group where a hint is wrong, so nothing is steered while it leaves events unread.
HELPER int daemon_reads(void) {
  const __u64 now = bpf_ktime_get_ns();
  const __u64 position = bpf_ringbuf_query(&events, BPF_RB_CONS_POS);
  if (position != state.read_position || bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) == 0) {
    state.read_position = position;
    state.unread_since_ns = now;
  }
  return (__s64)(now - state.unread_since_ns) < kUnreadLimitNs;
}

HELPER int readdress(struct __sk_buff* skb, struct Message* message, const struct FilterHint* hint) {
  __u32* const link = message->words;
  __builtin_memcpy(link, hint->link, kLinkSize);
  // Without the flag of connected mode, or IPoIB would first connect to the port.
  link[0] &= bpf_htonl(0x00ffffff);
  return bpf_skb_store_bytes(skb, 0, link, kLinkSize, 0) == 0;
}

SEC("tc")
int steer(struct __sk_buff* skb) {
  struct Message* const message = read_message(skb);
  if (!message || !message->asks) return TC_ACT_UNSPEC;
  __u32* const header = message->words;
  // A driver with another layout has something else in the place of the protocol.
  if (bpf_skb_load_bytes(skb, 0, header, kHeaderSize) != 0 ||
      bpf_ntohl(header[5]) >> 16 != bpf_ntohs((__u16)skb->protocol)) {
    return TC_ACT_UNSPEC;
  }
  struct FilterHint* const hint = bpf_map_lookup_elem(&hints, &message->target);

  // From the daemon, or from a program such as arping, which means what it says.
  const struct bpf_sock* const socket = skb->sk;
  if (socket && socket->family == kPacketFamily) {
    if (skb->mark == kFilterTestMark && hint && readdress(skb, message, hint)) {
      state.test_target = message->target;
      state.test = kTestSent;
    }
    return TC_ACT_UNSPEC;
  }

  // IPoIB holds a packet back while it joins the group, and then sends it through the filters again.
  if (!is_group(header) || skb->tc_index == kSeenIndex) return TC_ACT_UNSPEC;
  if (skb->tc_index == 0) skb->tc_index = kSeenIndex;
  __sync_fetch_and_add(&state.solicitations, 1);
  if (!hint || hint->use == kHintSteered) return TC_ACT_UNSPEC;  // A second try goes to the group.
  if (state.mode == kModeObserve) hint->use = kHintObserved;
  if (state.mode != kModeSteer || !daemon_reads() || !tell(kEventSteered, message)) return TC_ACT_UNSPEC;
  hint->use = kHintSteered;
  if (readdress(skb, message, hint)) __sync_fetch_and_add(&state.steered, 1);
  return TC_ACT_UNSPEC;
}

HELPER void learn(struct Message* message) {
  struct FilterHint* const heard = &message->heard;
  __builtin_memcpy(heard->link, message->link, kLinkSize);
  heard->use = kHintIdle;
  heard->origin = message->announces ? kFromAnnouncement : kFromTraffic;
  heard->heard_ns = bpf_ktime_get_ns();
  struct FilterHint* const known = bpf_map_lookup_elem(&hints, &message->sender);
  if (!known) {
    if (bpf_map_update_elem(&hints, &message->sender, heard, BPF_NOEXIST) == 0) {
      __sync_fetch_and_add(&state.hints_added, 1);
      if (state.tell_of_hint && tell(kEventHint, message)) state.tell_of_hint = 0;
    } else if (state.tell_when_full && tell(kEventFull, message)) {
      state.tell_when_full = 0;
    }
    return;
  }
  const int same_port = same_words(known->link + 1, heard->link + 1, 4);
  if (known->use == kHintObserved) {
    const int right = same_port && ((known->link[0] ^ heard->link[0]) & bpf_htonl(0x00ffffff)) == 0;
    __sync_fetch_and_add(right ? &state.would_spare : &state.would_be_wrong, 1);
  }
  if (known->origin == kFromAnnouncement && !message->announces) {
    // By default a rail also speaks for the addresses of its host's other rails, but it never announces them.
    if (!same_port && known->use == kHintIdle) return;
    if (same_port) heard->origin = kFromAnnouncement;
  }
  // In place, since a flood of ARP must not allocate. A torn hint is only a wrong one.
  *known = *heard;
}

// Each packet names its sender, which the kernel forgets unless it was asked itself.
SEC("tc")
int overhear(struct __sk_buff* skb) {
  struct Message* const message = read_message(skb);
  if (!message || is_group(message->link)) return TC_ACT_UNSPEC;
  learn(message);

  const int to_us_alone = skb->pkt_type == PACKET_HOST;
  if (!message->asks && to_us_alone && state.test == kTestSent &&
      same_words(message->sender.words, state.test_target.words, 4)) {
    state.test = kTestPassed;
  }
  if (!message->asks || to_us_alone) return TC_ACT_UNSPEC;
  __u64* const quiet_until = bpf_map_lookup_elem(&watched, &message->target);
  const __u64 now = bpf_ktime_get_ns();
  if (quiet_until && now >= *quiet_until && tell(kEventAsked, message)) *quiet_until = now + kSecondNs;
  return TC_ACT_UNSPEC;
}

HELPER int may_concern_us(const struct __sk_buff* skb) {
  return skb->protocol == bpf_htons(ETH_P_ARP) || skb->protocol == bpf_htons(ETH_P_IPV6);
}

SEC("tc")
int acmd_egress(struct __sk_buff* skb) {
  if (may_concern_us(skb)) bpf_tail_call(skb, &programs, 0);
  return TC_ACT_UNSPEC;
}

SEC("tc")
int acmd_ingress(struct __sk_buff* skb) {
  if (may_concern_us(skb)) bpf_tail_call(skb, &programs, 1);
  return TC_ACT_UNSPEC;
}
