#include "tests/sim/judged/setting.h"

namespace acmd::sim {
namespace {

using Time = std::optional<Duration>;

// Each option mostly keeps its default, or a schedule would seldom be what a site runs.
ResolveOptions any_options(Dice& dice) {
  ResolveOptions options;
  options.route_refresh =
      dice.one_in(8) ? dice.among<Time>({2s, std::nullopt}) : dice.among<Time>({1min, 1min, 10s});
  if (dice.one_in(6)) options.route_prot = RouteProtocol::acm;
  if (dice.one_in(8)) options.loopback_prot = LoopbackProtocol::none;
  if (dice.one_in(10)) options.timeout = dice.among<Duration>({200ms, 5s});
  if (dice.one_in(10)) options.retries = dice.among({0U, 5U});
  if (dice.one_in(10)) options.resolve_depth = 4;
  if (dice.one_in(8)) options.sa_depth = dice.among({1U, 2U, 16U});
  if (dice.one_in(10)) options.send_depth = 8;
  if (dice.one_in(10)) options.recv_depth = 64;
  if (dice.one_in(10)) options.min_mtu = dice.among({kMtu1024, kMtu4096});
  if (dice.one_in(10)) options.min_rate = kRate40;
  if (dice.one_in(10)) options.addr_timeout = dice.among<Time>({1min, std::nullopt});
  if (dice.one_in(10)) options.route_timeout = 1min;
  options.addr_fallback = {.neighbour = !dice.one_in(6), .sa = dice.one_in(10)};
  options.sa_traps = dice.one_in(6);
  options.table_fetch = !dice.one_in(10);
  if (dice.one_in(6)) options.qos_service_ids = {{ServiceIdRange{kService, kService}}};
  if (dice.one_in(6)) options.qos_unhinted = UnhintedPolicy::answer;
  options.observe_only = dice.one_in(16);
  if (dice.one_in(4)) options.audit_interval = dice.among<Time>({1s, 1min, std::nullopt});
  return options;
}

}  // namespace

const Address& floating_ip() {
  static const Address ip = address("10.0.7.7");
  return ip;
}

const Address& floating_name() {
  static const Address name = address("service");
  return name;
}

std::optional<std::vector<QosRule>> any_policy(Dice& dice) {
  if (dice.one_in(2)) return std::nullopt;
  if (dice.one_in(4)) return std::vector<QosRule>{};
  return std::vector<QosRule>{
      {.service_ids = ServiceIdRange{kService, kService}, .sl = dice.among<uint8_t>({3, 4})},
      {.qos_class = kClass, .sl = 5},
      {.tclass = kClass, .sl = 6},
      {.sl = dice.among<uint8_t>({0, 0, 2})}};
}

Duration any_sa_delay(Dice& dice) { return dice.up_to(dice.among<Duration>({10ms, 500ms, 2s, 5s})); }

Setting::Setting(Dice& dice)
    : hosts(dice.one_in(24) ? kCrowd : kCast),
      favourite(2 + dice.below(kCast - 1)),
      functions(dice.one_in(4)),
      files(dice.one_in(3)),
      limited(dice.one_in(16)),
      deaf_fabric(dice.one_in(10)),
      sa_delay(dice.one_in(6) ? any_sa_delay(dice) : Duration{}),
      layout{.options = any_options(dice)} {
  if (dice.one_in(2)) layout.qos = any_policy(dice);
  layout.lmc = dice.one_in(4) ? 1 : 0;
  layout.seed = dice.seed();
  // Seldom, since its publisher never rests.
  map = hosts == kCast && lease() <= 10s && dice.one_in(8);
  map_at_sm = map && dice.one_in(2);
}

std::string describe(const Setting& setting) {
  const ResolveOptions& options = setting.layout.options;
  const ResolveOptions usual;
  std::string text = fmt::format("{} hosts, LMC {}, the SA answers after {}", setting.hosts,
                                 setting.layout.lmc, human(setting.sa_delay));
  const auto say = [&](bool so, std::string_view what) { text += so ? fmt::format(", {}", what) : ""; };
  const auto say_time = [&](std::string_view name, Time time, Time usual_time) {
    say(time != usual_time, fmt::format("{} {}", name, time ? human(*time) : "never"));
  };
  say(setting.functions, "virtual functions");
  say(setting.limited, "node1 and node5 are limited members");
  say(setting.deaf_fabric, "no probe is answered");
  say_time("route_refresh", options.route_refresh, usual.route_refresh);
  say_time("route_timeout", options.route_timeout, usual.route_timeout);
  say_time("addr_timeout", options.addr_timeout, usual.addr_timeout);
  say_time("audit_interval", options.audit_interval, usual.audit_interval);
  say_time("timeout", options.timeout, usual.timeout);
  say(options.retries != usual.retries, fmt::format("retries {}", options.retries));
  say(options.resolve_depth != usual.resolve_depth, fmt::format("resolve_depth {}", options.resolve_depth));
  say(options.sa_depth.has_value(), fmt::format("sa_depth {}", options.sa_depth.value_or(0)));
  say(options.min_mtu != usual.min_mtu, "min_mtu " + options.min_mtu.to_string());
  say(options.min_rate != usual.min_rate, "min_rate " + options.min_rate.to_string());
  say(options.route_prot == RouteProtocol::acm, "route_prot acm");
  say(options.loopback_prot == LoopbackProtocol::none, "loopback_prot none");
  say(!options.addr_fallback.neighbour, "no neighbour table");
  say(options.addr_fallback.sa, "node descriptions");
  say(options.sa_traps, "sa_traps");
  say(!options.table_fetch, "no table_fetch");
  say(options.qos_service_ids.has_value(), "qos_service_ids");
  say(options.qos_unhinted == UnhintedPolicy::answer, "qos_unhinted answer");
  say(options.observe_only, "observe_only");
  return text;
}

}  // namespace acmd::sim
