#include "apps/acmctl/sa_losses.h"

#include <utility>

#include "ib/mad.h"

namespace acmd {
namespace {

constexpr uint32_t kFirstOfBursts = 0xD0C70000;
constexpr Duration kBurstTimeout = 5s;
constexpr Duration kStragglersWait = 1s;

}  // namespace

void SaLosses::send_burst(SaLink& link, const PortInfo& port) {
  for (const size_t end = sent_ + kBurst; sent_ < end; ++sent_) {
    const SaHeader header{.method = SaMethod::get,
                          .transaction = kFirstOfBursts + sent_,
                          .attribute = SaAttribute::class_port_info};
    link.send(port, SaMessage::encode(header, {}), kBurstTimeout);
  }
}

bool SaLosses::receive(Bytes message) {
  const auto answer = SaMessage::parse(message);
  if (!answer) return false;
  const uint32_t number = static_cast<uint32_t>(answer->header.transaction) - kFirstOfBursts;
  if (number >= sent_) return false;
  answered_.set(number);
  if (lost() == 0 && next_) go_on();
  return true;
}

void SaLosses::await_stragglers(std::function<void()> next) {
  next_ = std::move(next);
  lost() == 0 ? go_on() : stragglers_.start(kStragglersWait);
}

void SaLosses::go_on() {
  stragglers_.stop();
  std::exchange(next_, nullptr)();
}

}  // namespace acmd
