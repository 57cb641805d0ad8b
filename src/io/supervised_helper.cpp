#include "io/supervised_helper.h"

#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "io/helper_process.h"

namespace acmd {
namespace {

constexpr Duration kLongestDeafness = 8s;

}  // namespace

SupervisedHelper::SupervisedHelper(EventLoop& loop, Log& log, std::string program, int listener, Hooks hooks)
    : loop_(loop),
      log_(log),
      name_(std::move(program)),
      path_(helper_program(name_)),
      listener_(listener),
      hooks_(std::move(hooks)),
      start_timer_(loop.scheduler(), [this] { start(); }),
      deaf_timer_(loop.scheduler(), [this] { restart(name_ + " hangs"); }) {
  start_timer_.start({});
}

void SupervisedHelper::start() {
  Result<HelperProcess> helper = spawn_helper({path_}, listener_);
  if (!helper) return restart(helper.error());
  pid_ = helper->pid;
  stream_.emplace(loop_, Connection{std::move(helper->socket)}, Stream::Limits{.max_output = 0},
                  Stream::Handlers{.on_input = hooks_.on_input,
                                   .on_closed = [this](Stream::End) { restart(name_ + " has ended"); },
                                   .on_drained = [this] { deaf_timer_.stop(); }});
  if (hooks_.on_start) hooks_.on_start();
}

void SupervisedHelper::stop() {
  stream_.reset();
  deaf_timer_.stop();
  if (pid_ == 0) return;
  // It touches no file, so nothing can keep it from ending.
  ::kill(pid_, SIGKILL);
  ::waitpid(std::exchange(pid_, 0), nullptr, 0);
}

void SupervisedHelper::restart(std::string_view why) {
  log_.warning(Topic::daemon, "{}; starting another", why);
  stop();
  start_timer_.start(1s);
}

void SupervisedHelper::write(Bytes bytes) {
  if (!stream_ || bytes.empty()) return;
  stream_->write(bytes);
  if (stream_->congested()) deaf_timer_.start_within(kLongestDeafness);
}

}  // namespace acmd
