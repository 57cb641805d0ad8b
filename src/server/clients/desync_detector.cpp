#include "server/clients/desync_detector.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "server/clients/connections.h"

namespace acmd {
namespace {

constexpr std::string_view kAskedAgain = "it asked again before it had its answer";

}  // namespace

DesyncDetector::DesyncDetector(Scheduler& scheduler, Stream& stream,
                               std::function<void(std::string_view)> broken)
    : scheduler_(scheduler),
      stream_(stream),
      broken_(std::move(broken)),
      timer_(scheduler, [this] { check_reply_was_read(); }) {
  stream_.track_sender();
}

bool DesyncDetector::may_serve(bool another_is_open) {
  // Only a refusal is ever sent at once, and one that is left lying does no harm.
  const bool unread = std::exchange(replied_late_, false) && has_unread_reply(stream_.fd());
  const pid_t sender = stream_.sender();
  return holds(!another_is_open && !unread, kAskedAgain) &&
         holds(sender == 0 || sender == stream_.peer().pid, "another process shares its connection");
}

bool DesyncDetector::may_reply_late() {
  replied_late_ = true;
  return holds(!has_unread_request(stream_.fd()), kAskedAgain);
}

// Over TCP, a second request would stay with its sender until the first was acknowledged, by its reply.
void DesyncDetector::keep_waiting() const {
  const int on = 1;
  ::setsockopt(stream_.fd(), IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

bool DesyncDetector::holds(bool condition, std::string_view sign) {
  if (!condition) broken_(sign);
  return condition;
}

void DesyncDetector::check_reply_was_read() {
  const Duration left = replied_at_ + kTimeToRead - scheduler_.now();
  if (left > Duration::zero()) return timer_.start(left);
  holds(!has_unread_reply(stream_.fd()), "it did not wait for its answer");
}

}  // namespace acmd
