#include "apps/acmd-setup/systemd_scope.h"

#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>

#include "apps/acmd-setup/wait.h"
#include "base/number.h"
#include "keeper/keeper_watch.h"

namespace acmd::setup {
namespace {

// Straight to systemd, as systemctl does for root: a node need not have a message bus.
constexpr const char* kManagerAddress = "unix:path=/run/systemd/private";
constexpr uint64_t kManagerTimeoutUs = 5'000'000;

// Empty where the process has gone. 0 stands for this one.
std::string unit_of(pid_t pid) {
  char* name = nullptr;
  if (sd_pid_get_unit(pid, &name) < 0) return {};
  const std::unique_ptr<char, void (*)(void*)> owner{name, std::free};
  return name;
}

}  // namespace

std::vector<pid_t> keepers_in_service() {
  const std::string service = unit_of(0);
  std::vector<pid_t> keepers;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    const auto number = parse_number<unsigned>(entry.path().filename().native());
    if (!number || service.empty()) continue;
    const auto pid = static_cast<pid_t>(*number);
    std::string name;
    std::getline(std::ifstream{entry.path() / "comm"}, name);
    if ((name == kKeeperName || name == kSpareName) && unit_of(pid) == service) keepers.push_back(pid);
  }
  return keepers;
}

Result<> move_to_scope(pid_t process) {
  if (sd_booted() <= 0) return {};
  const std::string scope = fmt::format("acmd-keeper-{}.scope", process);
  sd_bus* bus = nullptr;
  int result = sd_bus_new(&bus);
  const std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> owner{bus, sd_bus_close_unref};
  if (result >= 0) result = sd_bus_set_address(bus, kManagerAddress);
  if (result >= 0) result = sd_bus_set_method_call_timeout(bus, kManagerTimeoutUs);
  if (result >= 0) result = sd_bus_start(bus);
  // Without the default dependencies, a shutdown does not stop it before the jobs that it holds.
  if (result >= 0) {
    result = sd_bus_call_method(
        bus, "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", nullptr, nullptr, "ssa(sv)a(sa(sv))", scope.c_str(), "fail", 4,  //
        "Description", "s", "Holds the connections and multicast groups of acmd's clients",    //
        "DefaultDependencies", "b", 0,                                                         //
        "DevicePolicy", "s", "closed",                                                         //
        "PIDs", "au", 1, process, 0);
  }
  if (result < 0) return fail("systemd does not make a scope: {}", std::strerror(-result));
  if (!soon([&] { return unit_of(process) == scope; })) return fail("systemd does not start {}", scope);
  return {};
}

}  // namespace acmd::setup
