// The acmd-serve processes that share the publisher's listening socket, each with a copy of the site.
#pragma once

#include <deque>
#include <map>

#include "base/log.h"
#include "io/supervised_helper.h"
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
  std::map<std::string, std::vector<uint8_t>> files_;
  std::deque<SupervisedHelper> processes_;
};

}  // namespace acmd::publisher
