#include "apps/acmd-map/web_servers.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "io/helper_process.h"

namespace acmd::publisher {

size_t WebServers::wanted_processes() { return std::clamp(std::thread::hardware_concurrency() / 4, 1U, 4U); }

WebServers::WebServers(EventLoop& loop, Log& log, int listener)
    : loop_(loop), log_(log), listener_(listener), program_(helper_program("acmd-serve")) {
  while (processes_.size() < wanted_processes()) processes_.emplace_back(*this);
}

void WebServers::put(const std::string& path, Bytes content) {
  files_[path].assign(content.begin(), content.end());
  for (Process& process : processes_) process.send({path, content});
}

void WebServers::remove(const std::string& path) {
  if (files_.erase(path) == 0) return;
  for (Process& process : processes_) process.send({path});
}

WebServers::Process::Process(WebServers& all)
    : all_(all),
      start_timer_(all.loop_.scheduler(), [this] { start(); }),
      deaf_timer_(all.loop_.scheduler(), [this] { restart("acmd-serve hangs"); }) {
  start();
}

void WebServers::Process::start() {
  Result<HelperProcess> helper = spawn_helper({all_.program_}, all_.listener_);
  if (!helper) return restart(helper.error());
  pid_ = helper->pid;
  stream_.emplace(all_.loop_, Connection{std::move(helper->socket)}, Stream::Limits{.max_output = 0},
                  Stream::Handlers{.on_input = [](Bytes input) { return input.size(); },
                                   .on_closed = [this](Stream::End) { restart("acmd-serve has ended"); },
                                   .on_drained = [this] { deaf_timer_.stop(); }});
  for (const auto& [path, content] : all_.files_) send({path, content});
}

void WebServers::Process::stop() {
  stream_.reset();
  deaf_timer_.stop();
  if (pid_ == 0) return;
  // It touches no file, so nothing can keep it from ending.
  ::kill(pid_, SIGKILL);
  ::waitpid(std::exchange(pid_, 0), nullptr, 0);
}

void WebServers::Process::restart(std::string_view why) {
  all_.log_.warning(Topic::daemon, "{}; starting another", why);
  stop();
  start_timer_.start(1s);
}

void WebServers::Process::send(const SiteChange& change) {
  if (!stream_) return;
  stream_->write(change.header());
  if (change.content && !change.content->empty()) stream_->write(*change.content);
  if (stream_->congested()) deaf_timer_.start_within(map::kLease);
}

}  // namespace acmd::publisher
