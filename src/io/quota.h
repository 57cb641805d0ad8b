// Shares the process's descriptors, and memory for queued output, among the users of all its sockets.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <utility>

#include "base/counters.h"
#include "base/requester.h"

namespace acmd {

enum class ConnectionDrop : uint8_t { no_share, no_descriptor };
constexpr auto names(ConnectionDrop) {
  return std::to_array<std::string_view>({"connection_no_share", "connection_no_descriptor"});
}

// A user's share is a fraction of what the other users leave, so that some is always left for the next.
class ConnectionQuota {
  struct Account {
    size_t connections = 0;
    size_t queued_bytes = 0;
  };
  using Accounts = std::map<Requester, Account>;

 public:
  // Descriptors that no connection gets: for adapters, files and listeners.
  static constexpr size_t kReserve = 128;
  static constexpr size_t kMaxConnections = 65536;
  static constexpr size_t kMaxQueuedBytes = 4 << 20;  // For each user.

  // One connection's part in its user's account. An empty one is within all limits.
  class Share {
   public:
    Share() = default;
    Share(Share&& other) noexcept { *this = std::move(other); }
    Share& operator=(Share&& other) noexcept;
    ~Share();

    // The connection came when its user held 3/4 of what the others left, and that is still so.
    bool over_limit() { return surplus_ && still_surplus(); }
    void set_queued_bytes(size_t bytes);
    size_t connections_of_user() const;
    // On all of them.
    size_t queued_by_user() const { return quota_ == nullptr ? 0 : account_->second.queued_bytes; }

   private:
    friend class ConnectionQuota;
    bool still_surplus();

    ConnectionQuota* quota_ = nullptr;
    Accounts::iterator account_;
    size_t queued_bytes_ = 0;
    bool surplus_ = false;
  };

  // It must outlive its shares.
  explicit ConnectionQuota(size_t descriptor_limit);
  ConnectionQuota(const ConnectionQuota&) = delete;
  ConnectionQuota& operator=(const ConnectionQuota&) = delete;

  // Empty where the user holds 7/8 of what the others leave.
  std::optional<Share> admit(Requester user);
  // For a connection that an earlier process admitted.
  Share readmit(Requester user);

  size_t capacity() const { return capacity_; }
  size_t connections() const { return connections_; }
  Counters<ConnectionDrop>& drops() { return drops_; }

 private:
  size_t left_for(const Account& account) const;

  size_t capacity_;
  size_t connections_ = 0;
  Accounts accounts_;
  Counters<ConnectionDrop> drops_;
};

// Raises the soft limit on descriptors to the hard one, and returns it.
size_t raise_descriptor_limit();

}  // namespace acmd
