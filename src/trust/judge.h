// The one rule by which all that the daemon has learnt grows old.
#pragma once

#include <cstdint>
#include <optional>

#include "base/time.h"
#include "trust/horizon.h"

namespace acmd {

// How long a fact is trusted. Empty for ever.
using Lease = std::optional<Duration>;

inline Lease shorter(const Lease& one, const Lease& other) {
  return !one || (other && *other < *one) ? other : one;
}

enum class Verdict : uint8_t {
  serve,
  renew,    // Serve it, and ask again in the background: its lease is nearly over.
  confirm,  // Ask first.
};

// A fact that is used in this last part of its lease is renewed.
inline Duration renewal_time(Duration lease) { return lease / 4; }

// A lease, as the ages at which the verdict changes.
struct Term {
  Term(const Lease& lease)
      : renew_at(lease ? *lease - renewal_time(*lease) : Duration::max()),
        end(lease.value_or(Duration::max())) {}

  Duration renew_at;
  Duration end;
};

// `as_of` is when the question was sent, the message heard or the file written. Storing a fact, or loading it
// again, never makes it younger.
inline Verdict judge(TimePoint as_of, Horizon horizon, const Term& term, TimePoint now) {
  if (horizon.hides(as_of)) return Verdict::confirm;
  const Duration age = now - as_of;
  if (age < term.renew_at) return Verdict::serve;
  return age < term.end ? Verdict::renew : Verdict::confirm;
}

}  // namespace acmd
