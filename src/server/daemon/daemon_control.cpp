// The control requests and the metrics that are about the daemon as a whole.
#include <nlohmann/json.hpp>

#include "control/records.h"
#include "server/control/report.h"
#include "server/daemon/daemon.h"
#include "server/kernel/other_listeners.h"
#include "server/mcast/mcast_report.h"

namespace acmd {
namespace {

Json reload_result(const ReloadReport& report) {
  std::vector<Finding> findings;
  for (const Diagnostic& diagnostic : report.diagnostics) findings.push_back(finding_of(diagnostic));
  if (!report.error.empty() && !has_error(report.diagnostics)) {
    findings.push_back({FindingSeverity::error, Check::daemon, printable(report.error), "Try again."});
  }
  return {{"reloaded", report.error.empty()},
          {"changed", report.changed},
          {"need_restart", report.need_restart},
          {"findings", json_of(findings)}};
}

}  // namespace

Result<> Daemon::open_control() {
  control_.emplace(loop_, log_, quota_, resolver_, [this](MetricsPage& page) { add_metrics(page); });
  control_->add("status", ControlAccess::read, [this](ControlCall& call) { answer_status(call); });
  control_->add("config", ControlAccess::read, [this](ControlCall& call) { answer_config(call); });
  control_->add("reload", ControlAccess::change, [this](ControlCall& call) { answer_reload(call); });
  control_->add("arp_hints", ControlAccess::change, [this](ControlCall& call) { arp_.list_hints(call); });
  control_->add("mcast_list", ControlAccess::read,
                [this](ControlCall& call) { list_groups(resolver_, call); });

  // Resolution matters more than its metrics.
  if (const auto& address = configuration_.options.metrics_listen) {
    if (const auto opened = control_->open_metrics(*address); !opened) {
      metrics_error_ = "metrics are not served: " + opened.error();
      log_.warning(Topic::daemon, "{}", metrics_error_);
    }
  }
  return control_->open(invocation_.run_dir);
}

std::vector<Finding> Daemon::findings(const HostView& host) const {
  HostView whole = host;
  whole.faults = adapters_.faults();
  std::vector<Finding> findings = diagnose(whole);
  std::ranges::move(diagnose_traffic(host, resolver_.stats(), resolver_.options(), Clock::now()),
                    std::back_inserter(findings));
  for (const Diagnostic& diagnostic : diagnostics()) findings.push_back(finding_of(diagnostic));
  for (const std::string_view option : need_restart_) {
    findings.push_back({FindingSeverity::warning, Check::options,
                        fmt::format("the new value of {} is not in force", option), "Restart acmd."});
  }
  if (!metrics_error_.empty()) {
    findings.push_back({FindingSeverity::warning, Check::sockets, metrics_error_,
                        "Change metrics_listen, and restart acmd."});
  }
  for (Finding& finding : client_sockets_.findings()) findings.push_back(std::move(finding));
  if (auto others = kernel_ ? other_listeners_finding(kernel_->other_listeners()) : std::nullopt)
    findings.push_back(std::move(*others));
  if (keeper_.was_killed()) {
    findings.push_back(
        {FindingSeverity::warning, Check::daemon,
         "rdma-keeper and its spare were killed, so programs on librdmacm's socket die when acmd ends",
         "Restart acmd once no such program runs."});
  }
  map_.add_findings(findings);
  arp_.add_findings(findings);
  std::erase_if(findings, [](const Finding& finding) { return finding.severity == FindingSeverity::note; });
  return findings;
}

void Daemon::answer_status(ControlCall& call) {
  if (!call.arguments_ok()) return;
  const HostView host = resolver_.view();
  Json status{{"version", invocation_.version},
              {"pid", ::getpid()},
              {"uptime_seconds", json_seconds(loop_.scheduler().now() - started_)}};
  add_host_status(status, resolver_, host);
  status["slowest_questions"] = slowest_questions(resolver_, call, loop_.scheduler().now());
  status["clients"] = clients_.connections();
  status["kernel"] = kernel_ && kernel_->listening();
  const WayChoice& librdmacm = client_sockets_.librdmacm();
  status["librdmacm"] = {{"way", name_of(librdmacm.way)}, {"reason", librdmacm.reason}};
  status["multicast"] = {{"members", mcast_.connections()}, {"groups", count_groups(resolver_)}};
  map_.add_status(status);
  arp_.add_status(status);
  status["findings"] = json_of(findings(host));
  call.finish(status);
}

void Daemon::answer_config(ControlCall& call) const {
  if (!call.arguments_ok()) return;
  Json options = Json::array();
  for (Setting& setting : configuration_.settings()) {
    if (setting.name == "log_level" && log_.level() != static_cast<int>(configuration_.options.log_level)) {
      setting = {setting.name, std::to_string(log_.level()), "acmctl log-level"};
    }
    options.push_back({{"name", setting.name}, {"value", setting.value}, {"source", setting.source}});
  }
  const auto path = [](const std::optional<std::string>& file) {
    return file ? Json(printable(*file)) : Json();
  };
  call.finish({{"option_file", path(configuration_.option_file)},
               {"address_file", path(configuration_.address_file)},
               {"options", options}});
}

void Daemon::answer_reload(ControlCall& call) {
  if (!call.arguments_ok()) return;
  const auto ticket = std::make_shared<Ticket>(reload([&call](const ReloadReport& report) {
    call.finish(reload_result(report));
    call.wake();
  }));
  call.produce([ticket] { return false; });
}

void Daemon::add_metrics(MetricsPage& page) {
  const HostView host = resolver_.view();
  page.gauge({"build_info", "Always 1, with the version."}, 1, {{"version", invocation_.version}});
  page.gauge({"uptime_seconds", "Time since the daemon started."},
             to_seconds(loop_.scheduler().now() - started_));
  add_host_metrics(page, resolver_, host);
  add_finding_metrics(page, findings(host));

  const ClientSocketStats& clients = clients_.stats();
  page.gauge({"client_connections", "Open connections of the client protocol."}, clients_.connections());
  page.counter({"client_requests_total", "Requests of the client protocol."},
               clients.counts[ClientCount::requests]);
  page.drops(clients.drops);
  page.drops(quota_.drops());
  page.drops(adapters_.drops());
  page.drops(log_file_.drops());
  map_.add_metrics(page);
  arp_.add_metrics(page);
  add_mcast_metrics(resolver_, mcast_, page);

  if (!kernel_) return;
  const KernelStats& kernel = kernel_->stats();
  for (size_t number = 0; number < names(KernelCount{}).size(); ++number) {
    const auto end = static_cast<KernelCount>(number);
    page.counter({"kernel_requests_total", "The kernel's requests, by how they ended."}, kernel.counts[end],
                 {{"result", name_of(end)}});
  }
  page.gauge({"kernel_other_listeners", "Other programs that take the kernel's requests."},
             kernel_->other_listeners().size());
  page.drops(kernel.drops);
}

}  // namespace acmd
