#include "paths/table_cost.h"

#include <algorithm>
#include <utility>

#include "paths/path_request.h"

namespace acmd {

bool TableCost::reached_by(size_t queries) const {
  constexpr size_t kPrecision = 16;
  const size_t paid_for = queries * kRecordsPerQuery;
  const size_t least = records();
  const size_t most = vacant_ > least ? vacant_ : last_place();
  return paid_for >= least &&
         (last_table_ != 0 || paid_for >= most || most <= least + least / kPrecision + 1);
}

void TableCost::search(size_t queries, PKey pkey) {
  const size_t paid_for = queries * kRecordsPerQuery;
  const size_t least = records();
  if (paid_for < least || open_ > 0 || reached_by(queries)) return;
  if (vacant_ <= least) vacant_ = 0;
  const size_t end = last_place();
  const size_t most = vacant_ != 0 ? vacant_ : end;

  const size_t further = vacant_ != 0                    ? (least + most) / 2
                         : std::exchange(stepped_, true) ? 2 * least
                                                         : least + 1;
  if (holes_ == 0) first_ = std::min(std::max(paid_for, further), end - 1);
  // Where questions are queued, each round trip lets a window of them through.
  const size_t count = vacant_ == 0 && port_.sa().queued() > 0 ? kHolesToEnd - holes_ : 1;
  samples_.clear();
  open_ = count;
  for (size_t i = holes_; i < holes_ + count; ++i)
    sample(std::min(first_ + i * (1 + first_ / 16), end - 1), pkey);
}

// It is optional so that it goes ahead of the burst's own questions.
void TableCost::sample(size_t place, PKey pkey) {
  const Lid lid{static_cast<uint16_t>(place << port_.info().lmc)};
  SaRequest request =
      path_request(SaMethod::get, {.sgid = port_.info().gid, .dlid = lid, .pkey = pkey}, {.optional = true});
  samples_.push_back(port_.sa().send(std::move(request), [this, lid](const SaReply& reply) {
    --open_;
    if (reply.ok()) port_.saw_lid(lid);
    if (reply.message) ++holes_;
    // The end may be near. A leap would take several round trips to come back from.
    if (failure_of(reply) == Failure::no_path) stepped_ = false;
    if (port_.fabric_size() >= first_) {
      holes_ = 0;
    } else if (holes_ >= (vacant_ == 0 ? kHolesToEnd : 1)) {
      holes_ = 0;
      vacant_ = first_;
    }
  }));
}

}  // namespace acmd
