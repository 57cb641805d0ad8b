#include "server/control/plane.h"

#include <nlohmann/json.hpp>

#include "server/control/map_call.h"
#include "server/control/resolve_call.h"

namespace acmd {

ControlPlane::ControlPlane(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver,
                           MetricsSource metrics)
    : loop_(loop),
      log_(log),
      quota_(quota),
      metrics_(std::move(metrics)),
      cache_(resolver),
      activity_(loop.scheduler(), log, resolver),
      monitor_(log),
      service_(loop, log),
      http_(loop, log, [this] { return read_metrics().text(); }) {
  using enum ControlAccess;
  add("resolve", read, [&resolver](ControlCall& call) { answer_resolve(call, resolver); });
  // The cache shows every user's destinations, in every partition.
  add("cache_list", change, [this](ControlCall& call) { cache_.list(call); });
  add("cache_flush", change, [this](ControlCall& call) { cache_.flush(call); });
  add("map_try", read, [&loop, &resolver](ControlCall& call) { try_map(call, loop.scheduler(), resolver); });
  add("clients", read, [this](ControlCall& call) { activity_.clients(call); });
  add("pending", read, [this](ControlCall& call) { activity_.pending(call); });
  add("history", read, [this](ControlCall& call) { activity_.history(call); });
  add("monitor", read, [this](ControlCall& call) { monitor_.watch(call); });
  add("metrics", read, [this](ControlCall& call) { answer_metrics(call); });
  add("log_level", read, [this](ControlCall& call) {
    if (call.arguments_ok()) call.finish({{"level", log_.level()}});
  });
  add("set_log_level", change, [this](ControlCall& call) { set_log_level(call); });
}

Result<> ControlPlane::open(const std::string& run_dir) {
  auto socket =
      listen_unix(fmt::format("{}/{}", run_dir, kControlSocket), SocketType::stream, kAnyoneMayConnect);
  if (!socket) return tl::unexpected(socket.error());
  listener_.emplace(loop_, log_, quota_, std::move(*socket),
                    [this](Connection connection) { service_.serve(std::move(connection)); });
  return {};
}

Result<> ControlPlane::open_metrics(const ListenAddress& address) {
  auto socket = listen_tcp(address.address.to_string(), address.port);
  if (!socket) return tl::unexpected(socket.error());
  http_.open(std::move(*socket));
  log_.info(Topic::daemon, "serving metrics at http://{}/metrics", address);
  return {};
}

MetricsPage ControlPlane::read_metrics() const {
  MetricsPage page;
  metrics_(page);
  page.drops(service_.drops());
  page.drops(monitor_.drops());
  page.drops(http_.drops());
  return page;
}

void ControlPlane::answer_metrics(ControlCall& call) const {
  const bool as_text = call.request().flag("text");
  if (!call.arguments_ok()) return;
  const MetricsPage page = read_metrics();
  if (as_text) return call.finish({{"text", page.text()}});
  for (const auto& [name, family] : page.families()) {
    for (const MetricsPage::Sample& sample : family.samples) {
      Json labels = Json::object();
      for (const auto& [label, value] : sample.labels) labels[std::string{label}] = value;
      call.item({{"name", sample.name}, {"labels", labels}, {"value", sample.value}});
    }
  }
  call.finish(Json::object());
}

void ControlPlane::set_log_level(ControlCall& call) {
  const auto level = call.request().number("level", 2);
  if (!level) call.request().reject("level", "is needed");
  if (!call.arguments_ok()) return;
  log_.set_level(static_cast<int>(level.value_or(0)));
  log_.info(Topic::daemon, "the log level is {} until the next reload", log_.level());
  call.finish({{"level", log_.level()}});
}

}  // namespace acmd
