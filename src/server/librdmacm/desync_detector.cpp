#include "server/librdmacm/desync_detector.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "server/librdmacm/connections.h"

namespace acmd {
namespace {

constexpr std::string_view kAskedAgain = "it asked again before it had its answer";

}  // namespace

DesyncDetector::DesyncDetector(Scheduler& scheduler, Stream& stream, bool probed,
                               std::function<void(std::string_view)> broken)
    : stream_(stream), probed_(probed), broken_(std::move(broken)), timer_(scheduler, [this] {
        holds(!has_unread_reply(stream_.fd()), "it did not wait for its answer");
      }) {
  stream_.track_sender();
}

bool DesyncDetector::may_serve(bool another_is_open) {
  timer_.stop();  // It would take the probe for this request for an unread reply.
  // Only a refusal is ever sent at once, and an unread one does no harm.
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

// A suspended program leaves its refusal unread too, and must keep its connection. That is safe where each
// later path waits for the probe. Elsewhere a program that is one reply behind would get the wrong path.
void DesyncDetector::replied(bool with_path) {
  if (with_path || !probed_) timer_.start(kTimeToRead);
}

bool DesyncDetector::holds(bool condition, std::string_view sign) {
  if (!condition) broken_(sign);
  return condition;
}

}  // namespace acmd
