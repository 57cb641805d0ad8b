// How a command of acmctl declares itself.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/counters.h"
#include "base/result.h"

namespace CLI {
class App;
}

namespace acmd {

// The exit statuses.
enum class Exit : uint8_t {
  ok = 0,
  failed = 1,  // Not found, a difference from the SA, a fault that doctor found, or any other failure.
  usage = 2,
  no_daemon = 3,
  denied = 4,
};
constexpr auto names(Exit) {
  return std::to_array<std::string_view>({"ok", "failed", "usage", "no_daemon", "denied"});
}

// Why a command could not do its job. main() prints it, as JSON if that was asked for.
struct Stop {
  Exit exit = Exit::failed;
  std::string message;
};

template <class T>
using OrStop = Result<T, Stop>;

template <class... Args>
tl::unexpected<Stop> stop(Exit exit, fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Stop{exit, fmt::format(format, std::forward<Args>(args)...)});
}

// The flags that every command takes.
struct Globals {
  std::string run_dir;
  bool json = false;
};

// The variables that flags are bound to must last until the action runs: share them with it.
class Command {
 public:
  using Action = std::function<OrStop<Exit>(const Globals&)>;

  // What parsing the command line fills in.
  struct Choice {
    Globals globals;
    Action action;
    std::optional<Exit> stop_status;
  };

  Command(CLI::App& app, Choice& choice);

  // Adds a command under this one. `examples` has one command line on each line.
  Command add(const std::string& name, const std::string& summary, const std::string& examples);

  // `names` is such as "-s,--source".
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& value_name, std::optional<std::string>& value,
              const std::string& help);
  // One that may be repeated.
  void option(const std::string& names, const std::string& value_name, std::vector<std::string>& values,
              const std::string& help);
  // Required, unless the name is in brackets. Operands are filled in the order in which they are declared.
  void operand(const std::string& name, std::string& value, const std::string& help);
  void operands(const std::string& name, std::vector<std::string>& values, const std::string& help);
  // A paragraph for the help, before the examples.
  void describe(const std::string& text);

  // The exit status for any Stop, wrong usage too, where others have fixed what the statuses mean.
  void set_stop_status(Exit exit);

  // A command without an action needs a command under it.
  void on_run(Action action);

 private:
  CLI::App* app_;
  Choice* choice_;
};

void add_status_command(Command& root);
void add_resolve_command(Command& root);
void add_paths_command(Command& root);
void add_cache_commands(Command& root);
void add_warm_command(Command& cache);
void add_export_command(Command& cache);
void add_mcast_commands(Command& root);
void add_doctor_command(Command& root);
void add_check_command(Command& root);
void add_wait_command(Command& root);
void add_activity_commands(Command& root);
void add_daemon_commands(Command& root);

}  // namespace acmd
