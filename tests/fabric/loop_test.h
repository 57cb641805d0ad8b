#pragma once

#include <gtest/gtest.h>

#include <cstdio>
#include <functional>
#include <string>

#include "base/log.h"
#include "io/event_loop.h"

namespace acmd {

// For tests of what runs on the real event loop, against the real kernel.
class LoopTest : public testing::Test {
 protected:
  // Runs the loop until the condition holds. The limit is only for a test that fails.
  [[nodiscard]] bool eventually(const std::function<bool()>& condition) {
    const TimePoint limit = Clock::now() + 30s;
    for (; Clock::now() < limit; run_for(1ms)) {
      if (condition()) return true;
    }
    return false;
  }

  void run_for(Duration duration) {
    Timer end{loop.scheduler(), [this] { loop.stop(); }};
    loop.scheduler().set_now(Clock::now());
    end.start(duration);
    loop.run();
  }

  // Gives the command's output.
  static std::string shell(const std::string& command) {
    FILE* const pipe = popen(("PATH=$PATH:/usr/sbin:/sbin; set -e; " + command).c_str(), "r");
    std::string output;
    for (int byte = 0; (byte = fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
    EXPECT_EQ(pclose(pipe), 0) << command;
    return output;
  }

  bool has_logged(std::string_view text) const { return logged.find(text) != std::string::npos; }

  EventLoop loop;
  std::string logged;
  Log log{loop.scheduler(), [this](Severity, std::string_view line) { logged.append(line).append("\n"); }};
};

}  // namespace acmd
