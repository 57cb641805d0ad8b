// The acmd-serve processes that share the publisher's listening socket, each with a copy of the site.
#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <optional>

#include "base/log.h"
#include "io/stream.h"
#include "map/serving/site.h"

namespace acmd::publisher {

class WebServers final : public Site {
 public:
  // One core moves about 25 Gb/s by TCP, and the SM needs the others.
  static size_t wanted_processes();

  WebServers(EventLoop& loop, Log& log, int listener);

  void put(const std::string& path, Bytes content) override;
  void remove(const std::string& path) override;

 private:
  // It is started again where it ends, or takes no more files.
  class Process {
   public:
    explicit Process(WebServers& all);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process() { stop(); }

    void send(const SiteChange& change);

   private:
    void start();
    void stop();
    void restart(std::string_view why);

    WebServers& all_;
    pid_t pid_ = 0;
    std::optional<Stream> stream_;
    Timer start_timer_;
    Timer deaf_timer_;
  };

  EventLoop& loop_;
  Log& log_;
  int listener_;
  std::string program_;
  std::map<std::string, std::vector<uint8_t>> files_;
  std::deque<Process> processes_;
};

}  // namespace acmd::publisher
