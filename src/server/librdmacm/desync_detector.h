// librdmacm takes whatever it reads next for the answer to what it sent last. That goes wrong where a signal
// ends its wait, and where forked processes share the connection. ReaderProbe keeps a path from such a
// program, and this watches one connection for the signs.
#pragma once

#include <functional>
#include <string_view>

#include "base/scheduler.h"
#include "io/stream.h"

namespace acmd {

class DesyncDetector {
 public:
  // A program that waits has read its reply by then, even one that is throttled or shares its processor.
  static constexpr Duration kTimeToRead = 250ms;

  // `probed` says that ReaderProbe works on the connection. `broken` gets the sign that was seen, and must
  // not destroy this.
  DesyncDetector(Scheduler& scheduler, Stream& stream, bool probed,
                 std::function<void(std::string_view sign)> broken);

  // These two are false where they have called `broken`.
  bool may_serve(bool another_is_open);
  bool may_reply_late();
  // The answer to the last request will take a while.
  void keep_waiting() const;
  void replied(bool with_path);
  void stop() { timer_.stop(); }

 private:
  bool holds(bool condition, std::string_view sign);

  Stream& stream_;
  bool probed_;
  std::function<void(std::string_view)> broken_;
  bool replied_late_ = false;
  Timer timer_;
};

}  // namespace acmd
