#include "io/event_loop.h"

#include <uv.h>

#include <algorithm>
#include <random>
#include <system_error>

namespace acmd {
namespace {

// A chain of timers with no delay, which is how long jobs are cut into slices, yields after this long.
constexpr Duration kTimerSlice = 200us;
// Every miss goes on by timers, so busy connections must not crowd them out: a slice grows to the time for
// which the timers were kept waiting, up to this.
constexpr Duration kLongestTimerSlice = 100ms;
// While enough descriptors are ready, libuv calls some 49,000 handlers before it looks at its timers.
constexpr int kHandlersBetweenSlices = 256;

void check_uv(int status, const char* call) {
  if (status < 0) throw std::system_error(-status, std::generic_category(), call);
}

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

struct EventLoop::State {
  uv_loop_t loop{};
  uv_prepare_t before_waiting{};
  uv_timer_t timer{};
  uv_idle_t no_waiting{};
  std::optional<TimePoint> armed_for;
  TimePoint slice_ended;
  bool closing = false;
};

struct EventLoop::Watch::Handle {
  static void on_poll(uv_poll_t* poll, int status, int events) {
    Handle& self = *static_cast<Handle*>(poll->data);
    if (status < 0) {
      // libuv stops watching on POLLERR, but a netlink socket that overflowed is still good.
      events = self.events;
      uv_poll_start(poll, events, on_poll);
    }
    self.loop.scheduler_.set_now(Clock::now());
    self.handler({(events & UV_READABLE) != 0, (events & UV_WRITABLE) != 0});
    if (++self.loop.handlers_called_ == kHandlersBetweenSlices) self.loop.run_timers();
  }

  EventLoop& loop;
  std::function<void(Ready)> handler;
  int events = 0;
  union {
    uv_handle_t any;
    uv_poll_t poll;
    uv_signal_t signal;
  } uv{};
};

void EventLoop::Watch::Close::operator()(Handle* handle) const {
  uv_close(&handle->uv.any, [](uv_handle_t* closed) { delete static_cast<Handle*>(closed->data); });
}

void EventLoop::Watch::want(bool read, bool write) {
  const int events = (read ? UV_READABLE : 0) | (write ? UV_WRITABLE : 0);
  if (events == handle_->events) return;
  handle_->events = events;
  uv_poll_start(&handle_->uv.poll, events, Handle::on_poll);
}

EventLoop::EventLoop() : scheduler_(fresh_seed(), Clock::now()), state_(std::make_unique<State>()) {
  check_uv(uv_loop_init(&state_->loop), "uv_loop_init");
  state_->loop.data = this;
  uv_timer_init(&state_->loop, &state_->timer);
  uv_idle_init(&state_->loop, &state_->no_waiting);
  uv_prepare_init(&state_->loop, &state_->before_waiting);
  uv_prepare_start(&state_->before_waiting, [](uv_prepare_t* handle) {
    auto& self = *static_cast<EventLoop*>(handle->loop->data);
    self.outbox_.send_all();
    self.arm_timer();
  });
}

EventLoop::~EventLoop() {
  state_->closing = true;
  uv_walk(
      &state_->loop,
      [](uv_handle_t* handle, void*) {
        if (uv_is_closing(handle) == 0) uv_close(handle, nullptr);
      },
      nullptr);
  while (uv_run(&state_->loop, UV_RUN_DEFAULT) != 0) {
  }
  uv_loop_close(&state_->loop);
}

EventLoop::Watch EventLoop::watch(int fd, std::function<void(Ready)> handler) {
  auto handle = std::make_unique<Watch::Handle>(Watch::Handle{*this, std::move(handler)});
  check_uv(uv_poll_init(&state_->loop, &handle->uv.poll, fd), "uv_poll_init");
  handle->uv.any.data = handle.get();
  Watch watch;
  watch.handle_.reset(handle.release());
  watch.want(true, false);
  return watch;
}

EventLoop::Watch EventLoop::on_signal(int signal, std::function<void()> handler) {
  auto handle = std::make_unique<Watch::Handle>(
      Watch::Handle{*this, [handler = std::move(handler)](Ready) { handler(); }});
  check_uv(uv_signal_init(&state_->loop, &handle->uv.signal), "uv_signal_init");
  handle->uv.any.data = handle.get();
  Watch watch;
  watch.handle_.reset(handle.release());
  const auto caught = [](uv_signal_t* source, int) {
    auto& self = *static_cast<Watch::Handle*>(source->data);
    self.loop.scheduler_.set_now(Clock::now());
    self.handler({});
  };
  check_uv(uv_signal_start(&watch.handle_->uv.signal, caught, signal), "uv_signal_start");
  return watch;
}

void EventLoop::offload(std::function<void()> work, std::function<void()> done) {
  struct Job {
    std::function<void()> work;
    std::function<void()> done;
    uv_work_t request{};
  };
  auto* const job = new Job{std::move(work), std::move(done)};
  job->request.data = job;
  uv_queue_work(
      &state_->loop, &job->request, [](uv_work_t* request) { static_cast<Job*>(request->data)->work(); },
      [](uv_work_t* request, int) {
        const std::unique_ptr<Job> finished{static_cast<Job*>(request->data)};
        auto& self = *static_cast<EventLoop*>(request->loop->data);
        self.scheduler_.set_now(Clock::now());
        if (!self.state_->closing) finished->done();
      });
}

void EventLoop::run() {
  uv_run(&state_->loop, UV_RUN_DEFAULT);
  outbox_.send_all();
}

void EventLoop::stop() { uv_stop(&state_->loop); }

void EventLoop::arm_timer() {
  handlers_called_ = 0;
  const std::optional<TimePoint> deadline = scheduler_.next_deadline();
  if (deadline == state_->armed_for) return;
  state_->armed_for = deadline;
  uv_timer_stop(&state_->timer);
  uv_idle_stop(&state_->no_waiting);
  if (!deadline) return;

  const auto due = [](auto* handle) {
    auto& self = *static_cast<EventLoop*>(handle->loop->data);
    self.state_->armed_for.reset();
    uv_idle_stop(&self.state_->no_waiting);
    self.run_timers();
  };
  const Duration delay = *deadline - Clock::now();
  if (delay <= Duration::zero()) {
    uv_idle_start(&state_->no_waiting, due);
    return;
  }
  uv_update_time(&state_->loop);
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(delay).count();
  uv_timer_start(&state_->timer, due, static_cast<uint64_t>(milliseconds), 0);
}

void EventLoop::run_timers() {
  outbox_.send_all();
  handlers_called_ = 0;
  TimePoint now = Clock::now();
  const Duration waited = now - std::max(scheduler_.next_deadline().value_or(now), state_->slice_ended);
  const TimePoint end = now + std::clamp(waited, kTimerSlice, kLongestTimerSlice);
  for (; now < end; now = Clock::now()) {
    scheduler_.set_now(now);
    if (!scheduler_.run_next(now)) break;
  }
  state_->slice_ended = now;
}

}  // namespace acmd
