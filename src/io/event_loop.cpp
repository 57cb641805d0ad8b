#include "io/event_loop.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <random>
#include <system_error>
#include <vector>

#include "base/fd.h"
#include "io/workers.h"

namespace acmd {
namespace {

// A chain of timers with no delay, which is how long jobs are cut into slices, yields after this long.
constexpr Duration kTimerSlice = 200us;
// Every miss goes on by timers, so busy connections must not crowd them out: a slice grows to the time for
// which the timers were kept waiting, up to this.
constexpr Duration kLongestTimerSlice = 100ms;
// Then the timers have their chance. epoll hands out the descriptors that stay ready in rotation.
constexpr size_t kHandlersPerTurn = 256;
constexpr TimePoint kNever = TimePoint::max();

// For each signal that is watched, the eventfd that its handler writes to.
std::array<std::atomic<int>, NSIG> signal_bells;

void ring_signal_bell(int signal) {
  const int interrupted_errno = errno;
  ::eventfd_write(signal_bells[static_cast<size_t>(signal)], 1);
  errno = interrupted_errno;
}

int or_throw(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

Fd new_bell() { return Fd{or_throw(::eventfd(0, EFD_CLOEXEC), "eventfd")}; }

// Of an eventfd or a timerfd.
void silence(int bell) {
  eventfd_t count = 0;
  ::eventfd_read(bell, &count);
}

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

struct EventLoop::Watch::Handle {
  State& loop;
  int fd;
  std::function<void(Ready)> handler;
  uint32_t events = 0;  // With none it is out of the set, where a hang-up would always be reported.
  int signal = 0;
  Fd signal_bell;
};

struct EventLoop::State {
  Fd epoll{or_throw(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  // Events of the current turn may still point to these, and the running handler may be one's.
  std::vector<std::unique_ptr<Watch::Handle>> closed;
  bool in_turn = false;
  bool stopping = false;

  // A time-out of epoll_wait() would set a timer in the kernel for each hit.
  Fd alarm{or_throw(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "timerfd_create")};
  Watch alarm_watch;
  TimePoint alarm_set_for = kNever;
  TimePoint slice_ended;

  Fd work_bell = new_bell();
  Watch work_watch;
  Workers workers{[this] { ::eventfd_write(work_bell.get(), 1); }};
};

void EventLoop::Watch::Close::operator()(Handle* handle) const {
  std::unique_ptr<Handle> owned{handle};
  if (handle->signal != 0) std::signal(handle->signal, SIG_IGN);
  State& loop = handle->loop;
  if (std::exchange(handle->events, 0) != 0)
    ::epoll_ctl(loop.epoll.get(), EPOLL_CTL_DEL, handle->fd, nullptr);
  if (loop.in_turn) loop.closed.push_back(std::move(owned));
}

void EventLoop::Watch::change(Ready wanted) {
  epoll_event event{(wanted.read ? EPOLLIN : 0U) | (wanted.write ? EPOLLOUT : 0U), {.ptr = handle_.get()}};
  const int operation = event.events == 0      ? EPOLL_CTL_DEL
                        : handle_->events == 0 ? EPOLL_CTL_ADD
                                               : EPOLL_CTL_MOD;
  or_throw(::epoll_ctl(handle_->loop.epoll.get(), operation, handle_->fd, &event), "epoll_ctl");
  handle_->events = event.events;
  wanted_ = wanted;
}

EventLoop::EventLoop() : scheduler_(fresh_seed(), Clock::now()), state_(std::make_unique<State>()) {
  State& state = *state_;
  state.alarm_watch = watch(state.alarm.get(), [&state](Ready) {
    silence(state.alarm.get());
    state.alarm_set_for = kNever;
  });
  state.work_watch = watch(state.work_bell.get(), [&state](Ready) {
    silence(state.work_bell.get());
    state.workers.collect();
  });
}

EventLoop::~EventLoop() = default;

EventLoop::Watch EventLoop::watch(int fd, std::function<void(Ready)> handler) {
  or_throw(::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK), "fcntl");
  Watch watch;
  watch.handle_.reset(new Watch::Handle{*state_, fd, std::move(handler)});
  watch.want(true, false);
  return watch;
}

EventLoop::Watch EventLoop::on_signal(int signal, std::function<void()> handler) {
  Fd bell = new_bell();
  Watch watched = watch(bell.get(), [fd = bell.get(), handler = std::move(handler)](Ready) {
    silence(fd);
    handler();
  });
  signal_bells.at(static_cast<size_t>(signal)) = bell.get();
  watched.handle_->signal = signal;
  watched.handle_->signal_bell = std::move(bell);
  std::signal(signal, ring_signal_bell);
  return watched;
}

void EventLoop::offload(std::function<void()> work, std::function<void()> done) {
  state_->workers.add(std::move(work), std::move(done));
}

void EventLoop::run() {
  State& state = *state_;
  outbox_.send_all();
  const auto next_deadline = [this] { return scheduler_.next_deadline().value_or(kNever); };
  for (TimePoint deadline = next_deadline(); !state.stopping;) {
    const bool wait = deadline > scheduler_.now();
    if (deadline != state.alarm_set_for && wait) set_alarm(deadline);
    call_handlers(wait);
    outbox_.send_all();
    deadline = next_deadline();
    if (deadline <= scheduler_.now()) {
      run_timers();
      deadline = next_deadline();
    }
  }
  state.stopping = false;
}

void EventLoop::stop() { state_->stopping = true; }

void EventLoop::call_handlers(bool wait) {
  State& state = *state_;
  std::array<epoll_event, kHandlersPerTurn> events;
  const int count = ::epoll_wait(state.epoll.get(), events.data(), kHandlersPerTurn, wait ? -1 : 0);
  if (count < 0) {
    if (errno != EINTR) or_throw(-1, "epoll_wait");
    return;
  }
  state.in_turn = true;
  for (const epoll_event& event : std::span{events}.first(static_cast<size_t>(count))) {
    const auto& handle = *static_cast<Watch::Handle*>(event.data.ptr);
    // An earlier handler may have changed what this one waits for.
    const uint32_t ready = handle.events & ((event.events & (EPOLLERR | EPOLLHUP)) != 0 ? ~0U : event.events);
    if (ready == 0) continue;
    scheduler_.set_now(Clock::now());
    handle.handler({(ready & EPOLLIN) != 0, (ready & EPOLLOUT) != 0});
  }
  state.in_turn = false;
  if (!state.closed.empty()) state.closed.clear();
}

void EventLoop::run_timers() {
  TimePoint now = Clock::now();
  const Duration waited = now - std::max(scheduler_.next_deadline().value_or(now), state_->slice_ended);
  const TimePoint end = now + std::clamp(waited, kTimerSlice, kLongestTimerSlice);
  for (; now < end; now = Clock::now()) {
    scheduler_.set_now(now);
    if (!scheduler_.run_next(now)) break;
  }
  state_->slice_ended = now;
  outbox_.send_all();
}

void EventLoop::set_alarm(TimePoint deadline) {
  itimerspec setting{};
  if (deadline != kNever) {
    // In whole milliseconds, so that timers which lie close together share a wake-up. Zero would mean never.
    const Duration delay = std::max<Duration>(
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()), Duration{1});
    setting.it_value = {static_cast<time_t>(delay / 1s), static_cast<long>((delay % 1s).count())};
  }
  or_throw(::timerfd_settime(state_->alarm.get(), 0, &setting, nullptr), "timerfd_settime");
  state_->alarm_set_for = deadline;
}

}  // namespace acmd
