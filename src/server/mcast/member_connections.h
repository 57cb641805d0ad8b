// The descriptors on which memberships hang. The keeper carries them from one daemon to the next.
#pragma once

namespace acmd {

// In the run directory.
inline constexpr const char* kMcastSocket = "/acmd/mcast.sock";
// The name of a memfd.
inline constexpr const char* kJournalCopy = "acmd-mcast-journal";

// For a socket that is not a listener.
bool is_member_connection(int fd);
// It holds an earlier daemon's joins through the kernel. Only its maker can use it.
bool is_rdma_cm_channel(int fd);
bool is_journal_copy(int fd);
// The keeper only holds such a descriptor, and closes it once no member's connection is left.
inline bool goes_with_last_member(int fd) { return is_rdma_cm_channel(fd) || is_journal_copy(fd); }
inline bool holds_memberships(int fd) { return is_member_connection(fd) || goes_with_last_member(fd); }

// The member reads the end of the connection, and stays a member until it closes its own side.
void announce_absence(int connection);
// Discards what such a member sends. False once it has closed.
bool drain_member(int connection);

}  // namespace acmd
