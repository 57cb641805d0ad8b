// What the daemon and filter.bpf.c share. This is C.
#pragma once

#include <linux/types.h>

enum { kFilterMaxHints = 131072, kFilterMaxWatched = 1024, kFilterTestMark = 0xac3d7e57 };

// IPv4 addresses are mapped: ::ffff:a.b.c.d.
struct FilterAddress {
  __u32 words[4];
};

enum { kHintIdle, kHintSteered, kHintObserved };
enum { kFromPublisher, kFromTraffic, kFromAnnouncement };

struct FilterHint {
  __u32 link[5];
  __u16 use;  // Since the address was last heard from.
  __u16 origin;
  __u64 heard_ns;  // CLOCK_MONOTONIC, or 0.
};

enum { kEventSteered, kEventAsked, kEventHint, kEventFull };

struct FilterEvent {
  __u32 kind;
  struct FilterAddress source, target;
};

enum { kModePass, kModeObserve, kModeSteer };
enum { kTestUnsent, kTestSent, kTestPassed };

// The daemon has it mapped.
struct FilterState {
  __u32 mode;
  __u32 test;
  struct FilterAddress test_target;
  __u32 tell_of_hint, tell_when_full;  // The daemon sets these, and the event clears them.

  __u64 read_position, unread_since_ns;  // Of the events.
  __u64 solicitations, steered, would_spare, would_be_wrong, hints_added;
};
