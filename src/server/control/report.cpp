#include "server/control/report.h"

#include <nlohmann/json.hpp>

#include "control/records.h"
#include "host/resolver.h"

namespace acmd {
namespace {

template <class Enum>
Json counts_json(const Counters<Enum>& counters) {
  Json counts = Json::object();
  counters.for_each([&](std::string_view name, uint64_t count) { counts[std::string{name}] = count; });
  return counts;
}

constexpr std::array kAskers{Asker::kernel, Asker::librdmacm, Asker::libacmd, Asker::tool};

// Without the daemon, each answer to a program or the kernel would have been one query.
int64_t sa_queries_saved(const ClientStats& client_stats, const HostView& host) {
  uint64_t answers = 0;
  for (const Asker asker : kAskers) {
    const Counters<Outcome>& outcomes = client_stats.outcomes(asker);
    if (asker != Asker::tool)
      answers += outcomes[Outcome::hit] + outcomes[Outcome::miss] + outcomes[Outcome::stale];
  }
  uint64_t requests = 0;
  for (const PortView& port : host.ports) requests += port.sa_stats.counts[SaCount::requests];
  return static_cast<int64_t>(answers) - static_cast<int64_t>(requests);
}

Json sa_status(const PortView& port) {
  const auto& features = port.sa_features;
  return {{"state", port.error.empty() ? name_of(port.sa_health) : "unreachable"},
          {"state_seconds", json_seconds(port.sa_health_for)},
          {"qos", features ? Json(features->qos) : Json()},
          {"multipath", features ? Json(features->multipath) : Json()},
          {"subscription", name_of(port.subscription)},
          {"latency_seconds", json_seconds(port.sa_stats.recent.typical())},
          {"window", port.sa_window},
          {"in_flight", port.sa_in_flight},
          {"queued", port.sa_queued},
          {"requests", port.sa_stats.counts[SaCount::requests]},
          {"timeouts", port.sa_stats.counts[SaCount::timeouts]}};
}

Json port_status(const PortView& port) {
  const PortInfo& info = port.info;
  Json json{{"port", info.id.to_string()}, {"infiniband", info.infiniband}, {"state", name_of(info.state)}};
  if (!info.infiniband) return json;
  json["gid"] = info.gid.to_string();
  json["lid"] = info.lid.value;
  json["lmc"] = info.lmc;
  json["rate_gbps"] = json_of(info.rate);
  json["mtu"] = json_of(info.mtu);
  json["sm_lid"] = info.sm_lid.value;
  json["sa"] = sa_status(port);
  json["probes"] = counts_json(port.probes);
  json["probes"]["ignored"] = port.ignored_probes;
  return json;
}

Json endpoint_status(const EndpointView& endpoint) {
  Json addresses = Json::array();
  for (const LocalAddress& local : endpoint.addresses) {
    addresses.push_back({{"address", spell(local.address)}, {"origin", name_of(local.origin)}});
  }
  Json groups = Json::array();
  for (const PeerGroupView& group : endpoint.groups) {
    groups.push_back({{"mgid", group.mgid.to_string()},
                      {"rate_gbps", json_of(group.rate)},
                      {"mtu", json_of(group.mtu)},
                      {"joined", static_cast<bool>(group.mlid)},
                      {"mlid", group.mlid.value}});
  }
  return {{"number", endpoint.number},
          {"port", endpoint.id.port.to_string()},
          {"pkey", endpoint.pkey.to_string()},
          {"usable", endpoint.usable},
          {"addresses", addresses},
          {"groups", groups},
          {"cached_addresses", endpoint.cached_addresses},
          {"cached_paths", endpoint.cached_paths}};
}

void add_port_metrics(MetricsPage& page, const PortView& port) {
  const std::string name = port.info.id.to_string();
  const MetricsPage::Labels labels{{"port", name}};
  const auto count = [&](MetricsPage::Metric metric, SaCount what) {
    page.counter(metric, port.sa_stats.counts[what], labels);
  };
  page.gauge({"port_active", "1 where the port is active."}, port.info.active(), labels);
  page.gauge({"sa_silent", "1 while the SA does not answer."}, port.sa_health == SaHealth::silent, labels);
  page.gauge({"sa_window", "Requests that may be at the SA at once."}, port.sa_window, labels);
  page.gauge({"sa_pending_requests", "Requests that are queued for the SA, or in flight."},
             port.sa_in_flight + port.sa_queued, labels);
  count({"sa_requests_total", "Requests sent to the SA, retries included."}, SaCount::requests);
  count({"sa_retries_total", "Requests that were sent again."}, SaCount::retries);
  count({"sa_answers_total", "Answers from the SA."}, SaCount::answers);
  count({"sa_timeouts_total", "Requests that the SA did not answer in time."}, SaCount::timeouts);
  count({"sa_busy_total", "Requests that the SA answered with BUSY."}, SaCount::busy);
  count({"sa_reports_total", "Traps that the SA has reported."}, SaCount::reports);
  page.histogram({"sa_latency_seconds", "How long the SA took to answer."}, port.sa_stats.latency, labels);
  page.drops(port.sa_stats.drops);
  port.probes.for_each([&](std::string_view result, uint64_t probes) {
    page.counter({"probes_total", "Destinations that were asked whether they are there, by result."}, probes,
                 {{"port", name}, {"result", result}});
  });
  page.counter({"probes_ignored_total", "Silent probes whose destination the SA then showed to be there."},
               port.ignored_probes, labels);
}

void add_endpoint_metrics(MetricsPage& page, const EndpointView& endpoint) {
  const std::string port = endpoint.id.port.to_string();
  const std::string pkey = endpoint.id.partition.to_string();
  const MetricsPage::Labels labels{{"port", port}, {"pkey", pkey}};
  page.gauge({"endpoint_usable", "1 where the port is active and in the partition."}, endpoint.usable,
             labels);
  page.gauge({"endpoint_joined", "1 where the endpoint is in the daemons' multicast group."},
             !endpoint.groups.empty() && endpoint.groups.front().mlid, labels);
  page.gauge({"cached_addresses", "Entries in the address cache."}, endpoint.cached_addresses, labels);
  page.gauge({"cached_paths", "Entries in the path cache."}, endpoint.cached_paths, labels);
}

}  // namespace

void add_host_status(Json& status, const Resolver& resolver, const HostView& host) {
  status["ports"] = Json::array();
  for (const PortView& port : host.ports) status["ports"].push_back(port_status(port));
  status["endpoints"] = Json::array();
  for (const EndpointView& endpoint : host.endpoints)
    status["endpoints"].push_back(endpoint_status(endpoint));
  status["answers"] = counts_json(resolver.stats().outcomes);
  for (const Asker asker : kAskers)
    status["askers"][std::string{name_of(asker)}] = counts_json(resolver.client_stats().outcomes(asker));
  status["sa_queries_saved"] = sa_queries_saved(resolver.client_stats(), host);
  status["wait_saved_seconds"] = json_seconds(resolver.stats().wait_saved);
  status["observe_only"] = resolver.options().observe_only;
  status["observed"] = counts_json(resolver.stats().observed);
  status["audits"] = counts_json(resolver.stats().audits);
  status["open_questions"] = resolver.open_questions();
}

Json slowest_questions(const Resolver& resolver, const ControlCall& call, TimePoint now) {
  constexpr size_t kShown = 5;
  Json list = Json::array();
  for (const SlowQuestions::Entry& slow : resolver.stats().slow.list(now)) {
    if (list.size() == kShown || !call.may_see(slow.owner)) continue;
    list.push_back({{"destination", spell(slow.destination)},
                    {"seconds", json_seconds(slow.wait)},
                    {"age_seconds", json_seconds(now - slow.ended)}});
  }
  return list;
}

void add_host_metrics(MetricsPage& page, const Resolver& resolver, const HostView& host) {
  const ResolveStats& stats = resolver.stats();
  page.counters({"answers_total", "Questions that were answered, by outcome."}, "outcome", stats.outcomes);
  for (const Asker asker : kAskers) {
    resolver.client_stats().outcomes(asker).for_each([&](std::string_view outcome, uint64_t count) {
      page.counter({"questions_total", "Questions that have ended, by who asked and how."}, count,
                   {{"asker", name_of(asker)}, {"outcome", outcome}});
    });
  }
  page.counters({"audits_total", "Hits that were compared with the SA's answer."}, "result", stats.audits);
  page.counters({"observed_total", "Under observe_only, what the cache would have answered."}, "result",
                stats.observed);
  stats.failures.for_each([&](std::string_view reason, uint64_t count) {
    if (reason == name_of(Failure::none)) return;
    page.counter({"failures_total", "Questions that failed, by reason."}, count, {{"reason", reason}});
  });
  page.histogram({"wait_seconds", "How long questions waited, of those not answered at once."}, stats.wait);
  page.counter(
      {"wait_saved_seconds_total", "The SA's round trips that cached paths have spared their askers."},
      to_seconds(stats.wait_saved));
  page.counter({"qos_needless_queries_total", "SA queries for a known path under yet another service ID."},
               stats.service_ids.needless_queries());
  page.counters({"events_total", "What resolution has done."}, "event", stats.activity);
  page.gauge({"open_questions", "Questions that wait for an answer."}, resolver.open_questions());
  page.gauge({"preloaded_addresses", "Entries of the hosts file."}, resolver.preloaded_hosts());
  page.drops(stats.drops);
  for (const PortView& port : host.ports) {
    if (port.info.infiniband) add_port_metrics(page, port);
  }
  for (const EndpointView& endpoint : host.endpoints) add_endpoint_metrics(page, endpoint);
}

void add_finding_metrics(MetricsPage& page, const std::vector<Finding>& findings) {
  for (const FindingSeverity severity : {FindingSeverity::error, FindingSeverity::warning}) {
    page.gauge({"problems", "What 'acmctl status' finds wrong."},
               std::ranges::count(findings, severity, &Finding::severity), {{"severity", name_of(severity)}});
  }
}

}  // namespace acmd
