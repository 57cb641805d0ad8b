#include "keeper/systemd_scope.h"

#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include <cstring>
#include <memory>

namespace acmd::systemd {
namespace {

// Straight to systemd, as systemctl does for root: a node need not have a message bus.
constexpr const char* kManagerAddress = "unix:path=/run/systemd/private";
constexpr uint64_t kManagerTimeoutUs = 1'000'000;

}  // namespace

Result<> move_to_scope(pid_t keeper, pid_t spare) {
  if (sd_booted() <= 0) return {};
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
        "StartTransientUnit", nullptr, nullptr, "ssa(sv)a(sa(sv))",
        fmt::format("acmd-keeper-{}.scope", keeper).c_str(), "fail", 4,                      //
        "Description", "s", "Holds the connections and multicast groups of acmd's clients",  //
        "DefaultDependencies", "b", 0,                                                       //
        "DevicePolicy", "s", "closed",                                                       //
        "PIDs", "au", 2, keeper, spare > 0 ? spare : keeper, 0);
  }
  if (result < 0) return fail("systemd does not make a scope: {}", std::strerror(-result));
  return {};
}

}  // namespace acmd::systemd
