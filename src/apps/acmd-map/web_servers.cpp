#include "apps/acmd-map/web_servers.h"

#include <algorithm>
#include <thread>

namespace acmd::publisher {
namespace {

void send_change(SupervisedHelper& process, const SiteChange& change) {
  process.write(change.header());
  if (change.content) process.write(*change.content);
}

}  // namespace

size_t WebServers::wanted_processes() { return std::clamp(std::thread::hardware_concurrency() / 4, 1U, 4U); }

WebServers::WebServers(EventLoop& loop, Log& log, int listener) {
  for (size_t i = 0; i < wanted_processes(); ++i) {
    const auto send_all = [this, i] {
      for (const auto& [path, content] : files_) send_change(processes_[i], {path, content});
    };
    processes_.emplace_back(loop, log, "acmd-serve", listener,
                            SupervisedHelper::Hooks{send_all, [](Bytes input) { return input.size(); }});
  }
}

void WebServers::put(const std::string& path, Bytes content) {
  files_[path].assign(content.begin(), content.end());
  for (SupervisedHelper& process : processes_) send_change(process, {path, content});
}

void WebServers::remove(const std::string& path) {
  if (files_.erase(path) == 0) return;
  for (SupervisedHelper& process : processes_) send_change(process, {path});
}

}  // namespace acmd::publisher
