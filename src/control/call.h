// One request on the control socket, as the code that answers it sees it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string_view>

#include "base/requester.h"
#include "protocol/control.h"

namespace acmd {

// An answer is any number of items, and then a result or an error. The call lasts until that last line is
// given or the client has gone. The step function, and whatever it holds, is destroyed with it.
class ControlCall {
 public:
  // Sends a few items, or the last line. Returns false where it has nothing to send until wake().
  using Step = std::function<bool()>;

  virtual ~ControlCall() = default;

  // Only for the handler, not for its step function.
  virtual ControlRequest& request() = 0;
  virtual Requester requester() const = 0;
  virtual pid_t pid() const = 0;
  // Root, or the daemon's own user.
  virtual bool privileged() const = 0;
  // A user sees only what is their own, or nobody's.
  bool may_see(std::optional<Requester> owner) const {
    return !owner || owner == requester() || privileged();
  }
  // Call it once all arguments are read. Where one is wrong, it fails the call and returns false.
  virtual bool arguments_ok() = 0;

  // For an answer that is long or comes later: `step` runs while the client keeps up, and for a short time in
  // each turn of the loop.
  virtual void produce(Step step) = 0;
  // Runs the step function again, though not from within this call.
  virtual void wake() = 0;
  // For a call whose waiting is work for others: it then ends soon after its client has gone.
  virtual void end_with_client() = 0;

  virtual void item(const Json& item) = 0;
  virtual void finish(const Json& result) = 0;
  virtual void fail(ControlError error, std::string_view message) = 0;
};

// Anyone may read. A change, or a look at what all users share, needs root or the daemon's own user.
enum class ControlAccess : uint8_t { read, change };

// It ends the call, or hands it a step function.
using ControlHandler = std::function<void(ControlCall&)>;

}  // namespace acmd
