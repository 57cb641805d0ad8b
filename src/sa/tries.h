// The tries that one port has at the kernel's MAD layer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/time.h"
#include "ib/mad.h"
#include "interfaces/sa_link.h"

namespace acmd {

struct SaReply;

// A try holds a slot of the link until its reply or its time-out, even where its request has long been
// answered through another try.
class SaTries {
 public:
  // For one SM. The link's other slots are for what earlier SMs still owe, since a try cannot be withdrawn.
  static constexpr size_t kMost = 256;
  // The rest is kept for finding out whether the SA is still there.
  static constexpr size_t kMostOrdinary = kMost - 8;
  // So many stay open for long, so that a very slow SA is heard. The others soon give their slots back.
  static constexpr size_t kMostPatient = kMost - 32;

  enum class Kind : uint8_t { brief, patient, optional };

  struct Try {
    uint64_t serial = 0;  // Its lower half is the transaction ID.
    uint64_t call = 0;
    Kind kind{};
    TimePoint sent;
    TimePoint expires;
    // What its answer must look like, also once the request has ended.
    SaMethod method{};
    SaAttribute attribute{};
    size_t record_size = 0;
    std::function<void(const SaReply&)> on_late;
  };

  // How much of kMost is taken: by the present SM's tries, and by older ones that the other slots cannot
  // hold.
  size_t load() const {
    constexpr size_t kOtherSlots = SaLink::kMostOpen - kMost;
    return tries_.size() - std::min(tries_.size() - present().size(), kOtherSlots);
  }
  size_t count(Kind kind) const {
    return static_cast<size_t>(std::ranges::count(present(), kind, &Try::kind));
  }
  bool went_to_old_sm(const Try& one) const { return one.serial < first_serial_; }
  TimePoint next_expiry() const {
    return tries_.empty() ? TimePoint::max() : std::ranges::min_element(tries_, {}, &Try::expires)->expires;
  }
  std::optional<Try> find(uint32_t transaction) const {
    const auto found = std::ranges::find(tries_, transaction,
                                         [](const Try& one) { return static_cast<uint32_t>(one.serial); });
    return found == tries_.end() ? std::nullopt : std::optional{*found};
  }

  // Tries from that serial on go to a new SM.
  void start_over(uint64_t serial) { first_serial_ = serial; }
  void add(Try one) { tries_.push_back(std::move(one)); }
  void remove(uint64_t serial) {
    std::erase_if(tries_, [serial](const Try& one) { return one.serial == serial; });
  }
  void keep_until(TimePoint time) {
    for (Try& one : tries_) one.expires = std::max(one.expires, time);
  }
  void expire(TimePoint now) {
    std::erase_if(tries_, [now](const Try& one) { return one.expires <= now; });
  }

 private:
  std::span<const Try> present() const {
    return {std::ranges::lower_bound(tries_, first_serial_, {}, &Try::serial), tries_.end()};
  }

  std::vector<Try> tries_;  // Oldest first.
  uint64_t first_serial_ = 0;
};

}  // namespace acmd
