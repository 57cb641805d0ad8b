#include "io/outbox.h"

#include <utility>

namespace acmd {

void Outbox::add(Sender& sender, Bytes bytes) {
  if (count_ == items_.size() || bytes.size() > bytes_.size() - used_) send_all();
  if (bytes.size() > bytes_.size()) return sender.send_now(bytes);
  if (count_ == 0 || items_[count_ - 1].sender != &sender) items_[count_++] = {&sender, 0};
  items_[count_ - 1].size += bytes.size();
  store_bytes(bytes_, used_, bytes);
  used_ += bytes.size();
  sender.waiting_ += bytes.size();
}

void Outbox::send_all() {
  Bytes rest{bytes_.data(), std::exchange(used_, 0)};
  for (const auto [sender, size] : std::span{items_}.first(std::exchange(count_, 0))) {
    sender->waiting_ = 0;
    sender->send_now(rest.first(size));
    rest = rest.subspan(size);
  }
}

}  // namespace acmd
