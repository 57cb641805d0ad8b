#pragma once

#include <functional>
#include <memory>
#include <utility>

namespace acmd {

// Interest in an answer that comes later. Once the ticket is gone, its callback is not called. A ticket may
// outlive whatever gave it out, and may be destroyed by its own callback.
class [[nodiscard]] Ticket {
 public:
  Ticket() = default;
  explicit Ticket(std::shared_ptr<void> interest) : interest_(std::move(interest)) {}
  Ticket(Ticket&&) = default;
  Ticket& operator=(Ticket&&) = default;

  explicit operator bool() const { return interest_ != nullptr; }
  void reset() { interest_.reset(); }

 private:
  std::shared_ptr<void> interest_;
};

// The other end of a ticket.
template <class... Args>
class Callback {
 public:
  using Function = std::function<void(Args...)>;

  Ticket bind(Function function) {
    auto shared = std::make_shared<Function>(std::move(function));
    function_ = shared;
    return Ticket{std::move(shared)};
  }
  bool wanted() const { return !function_.expired(); }
  void operator()(Args... args) const {
    if (const auto function = function_.lock()) (*function)(std::forward<Args>(args)...);
  }

 private:
  std::weak_ptr<Function> function_;
};

}  // namespace acmd
