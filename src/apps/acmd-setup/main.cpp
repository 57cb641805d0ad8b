// acmd-setup: the steps around the daemon that need root. systemd runs each, and it ends at once. It takes no
// request from the daemon or from the network.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <span>

#include "apps/acmd-setup/daemon_access.h"
#include "apps/acmd-setup/ibacm_clients.h"
#include "apps/acmd-setup/systemd_scope.h"
#include "base/number.h"

namespace acmd::setup {
namespace {

constexpr const char* kUsage = R"(Usage: acmd-setup start|reload|stopped [-A FILE] [-O FILE]
       acmd-setup started|devices
       acmd-setup stop-ibacm [PID]
acmd's units and packages run it, as root. See acmd(8).
)";

// A keeper may make its spare meanwhile, so it looks twice.
Result<> shelter_keepers() {
  for (int round = 0; round < 2; ++round) {
    for (const pid_t keeper : keepers_in_service()) {
      if (Result<> moved = move_to_scope(keeper); !moved) return moved;
    }
  }
  return {};
}

Result<> serve_unit(std::string_view step, const ConfigPaths& paths) {
  // systemd sets it to the unit's User, also for a command that it runs as root.
  const char* const name = std::getenv("USER");
  return Account::named(name != nullptr ? name : "root").and_then([&](Account user) -> Result<> {
    if (user.uid == 0) return {};
    if (step == "devices") return grant_devices(user);
    // The daemon reports its mistakes.
    const Configuration configuration = load_configuration(paths).value;
    if (step == "stopped") return take_files_back(configuration.options);
    const Result<> lent = step == "start" ? lend_run_files(configuration.options, user) : Result<>{};
    return lent.map([&] { grant_access(configuration, user); });
  });
}

// Nothing for wrong usage.
std::optional<Result<>> run(std::string_view step, std::span<char*> words) {
  if (step == "started" && words.empty()) return shelter_keepers();
  if (step == "devices" && words.empty()) return serve_unit(step, {});
  if (step == "stop-ibacm" && words.size() <= 1) {
    // systemd passes no $MAINPID where the process has ended.
    const auto pid = parse_number<unsigned>(words.empty() ? "0" : words[0]);
    if (!pid) return std::nullopt;
    return stop_ibacm_sparing_clients(static_cast<pid_t>(*pid));
  }
  ConfigPaths paths;
  for (; words.size() >= 2; words = words.subspan(2)) {
    const std::string_view flag = words[0];
    if (flag != "-A" && flag != "-O") return std::nullopt;
    (flag == "-A" ? paths.address_file : paths.option_file) = words[1];
  }
  if (!words.empty() || (step != "start" && step != "reload" && step != "stopped")) return std::nullopt;
  return serve_unit(step, paths);
}

}  // namespace
}  // namespace acmd::setup

int main(int argc, char** argv) try {
  const auto done = argc < 2 ? std::nullopt : acmd::setup::run(argv[1], {argv + 2, argv + argc});
  if (!done) {
    std::fputs(acmd::setup::kUsage, stderr);
    return 2;
  }
  if (!*done) throw std::runtime_error{done->error()};
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "acmd-setup: error: %s\n", error.what());
  return EXIT_FAILURE;
}
