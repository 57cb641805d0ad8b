#include "tests/sim/cluster/sa_query.h"

#include <utility>

namespace acmd::sim {

// alloc_mad() takes the SM's address once, before the listener is asked. All tries go there.
bool SaQuery::address_sm() {
  sm_lid_ = port_.info.sm_lid;
  if (!port_.info.active()) end(Status::error);
  return status_ == Status::open;
}

void SaQuery::ask_sa() {
  if (address_sm()) send();
}

bool SaQuery::ask_listener() {
  with_listener_ = address_sm();
  if (with_listener_) wire_.after(kListenerTimeout, [this] { refuse(); });
  return with_listener_;
}

void SaQuery::answer(const PathRecord& path) {
  if (!std::exchange(with_listener_, false)) return;
  path_ = path;
  end(Status::path);
}

void SaQuery::deny() {
  if (std::exchange(with_listener_, false)) end(Status::no_path);
}

void SaQuery::refuse() {
  if (std::exchange(with_listener_, false)) send();
}

// All tries have one transaction ID, so a late reply to any of them counts.
void SaQuery::send() {
  if (status_ != Status::open) return;
  if (tries_ > kRetries) return end(Status::timed_out);
  ++tries_;
  PathRecord::Wire record;
  query_.record().store(record);
  sa_.send_for_kernel(
      port_, side_, sm_lid_,
      SaMessage::encode(
          {.method = SaMethod::get, .attribute = SaAttribute::path_record, .mask = query_.mask()}, record),
      [this](Bytes reply) { receive(reply); });
  wire_.after(timeout_ / kRetries, [this] { send(); });
}

// recv_handler() fails the query for any status, BUSY too.
void SaQuery::receive(Bytes reply) {
  if (status_ != Status::open) return;
  const SaMessage message = SaMessage::parse(reply).value();
  if (message.header.status == SaStatus::no_records) return end(Status::no_path);
  if (message.header.status != SaStatus::ok) return end(Status::error);
  path_ = PathRecord::load(message.payload);
  end(Status::path);
}

void SaQuery::end(Status status) {
  status_ = status;
  ended_ = wire_.now();
  done_();
}

}  // namespace acmd::sim
