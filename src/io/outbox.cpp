#include "io/outbox.h"

namespace acmd {

void Outbox::add(Sender& sender, Bytes bytes) {
  if (bytes.size() > kCapacity) {
    send_all();
    return sender.send_now(bytes);
  }
  if (run_count_ == kMostSenders || used_ + bytes.size() > kCapacity) send_all();
  if (run_count_ == 0 || runs_[run_count_ - 1].first != &sender) runs_[run_count_++] = {&sender, 0};
  store_bytes(bytes_, used_, bytes);
  used_ += bytes.size();
  runs_[run_count_ - 1].second += bytes.size();
  sender.waiting_ += bytes.size();
}

void Outbox::send_all() {
  Bytes rest{bytes_.data(), std::exchange(used_, 0)};
  for (const auto& [sender, size] : std::span{runs_}.first(std::exchange(run_count_, 0))) {
    sender->waiting_ = 0;
    sender->send_now(rest.first(size));
    rest = rest.subspan(size);
  }
}

}  // namespace acmd
