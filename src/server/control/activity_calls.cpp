#include "server/control/activity_calls.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "control/monitor.h"
#include "control/records.h"
#include "host/resolver.h"

namespace acmd {
namespace {

// Unlike its command line, this is read without waiting for the process's memory.
std::string program_of(pid_t pid) {
  std::string name;
  std::getline(std::ifstream{fmt::format("/proc/{}/comm", pid)}, name);
  return name;
}

Json origin_json(const Origin& origin, const std::string& program) {
  const bool local = origin.requester.kind == Requester::Kind::user;
  return {{"asker", name_of(origin.asker)},
          {"program", program.empty() ? Json() : Json(printable(program))},
          {"pid", origin.pid == 0 ? Json() : Json(origin.pid)},
          {"uid", local ? Json(origin.requester.id) : Json()}};
}

// The rows are few and small. Making their JSON is what takes time, so that is done in slices.
template <class Row>
void send_rows(ControlCall& call, std::vector<Row> rows, auto to_json, Json result = Json::object()) {
  call.produce(
      [&call, rows = std::move(rows), to_json, result = std::move(result), next = size_t{0}]() mutable {
        next == rows.size() ? call.finish(result) : call.item(to_json(rows[next++]));
        return true;
      });
}

std::string failure_in_words(const ClientStats::Failed& failed) {
  if (failed.failure != Failure::none) return fmt::format("not resolved: {}", name_of(failed.failure));
  switch (failed.awaited) {
    case Awaited::address: return "the asker gave up before any host had answered to that address";
    case Awaited::sa_features:
    case Awaited::path: return "the asker gave up before the SA had answered";
    case Awaited::probe: return "the asker gave up before the destination had answered its probe";
    case Awaited::turn: break;
  }
  return "the asker gave up";
}

}  // namespace

ActivityCalls::ActivityCalls(const Scheduler& scheduler, Log& log, Resolver& resolver)
    : scheduler_(scheduler), log_(log), resolver_(resolver) {
  resolver_.client_stats().set_namer(program_of);
  log_.set_recorder([this](const LogSubject& subject, Severity severity, std::string_view line) {
    if (subject.topic != Topic::fabric) return;
    if (events_.size() == kMaxEvents) events_.pop_front();
    events_.push_back({scheduler_.now(), severity, std::string{line}, subject.owner});
  });
}

ActivityCalls::~ActivityCalls() { log_.set_recorder({}); }

void ActivityCalls::clients(ControlCall& call) const {
  if (!call.arguments_ok()) return;
  using Row = std::pair<Origin, ClientStats::Client>;
  std::vector<Row> rows;
  for (const auto& row : resolver_.client_stats().clients()) {
    if (call.may_see(row.first.requester)) rows.emplace_back(row);
  }
  std::ranges::sort(rows, std::greater{}, [](const Row& row) { return row.second.last_asked; });
  send_rows(call, std::move(rows), [now = scheduler_.now()](const Row& row) {
    Json item = origin_json(row.first, row.second.program);
    item["requests"] = row.second.requests;
    item["failures"] = row.second.failures;
    item["idle_seconds"] = json_seconds(now - row.second.last_asked);
    return item;
  });
}

void ActivityCalls::pending(ControlCall& call) const {
  if (!call.arguments_ok()) return;
  std::vector<PendingQuestion> rows;
  size_t total = 0;
  resolver_.each_pending([&](const PendingQuestion& question) {
    if (call.may_see(question.origin.requester) && ++total <= kMaxPendingShown) rows.push_back(question);
  });
  const auto to_json = [&clients = resolver_.client_stats().clients()](const PendingQuestion& question) {
    const auto client = clients.find(question.origin);
    Json item = origin_json(question.origin, client == clients.end() ? "" : client->second.program);
    item["destination"] = spell(question.destination);
    item["port"] = question.port ? Json(question.port->to_string()) : Json();
    item["waits_for"] = name_of(question.awaited);
    item["seconds"] = json_seconds(question.age);
    return item;
  };
  send_rows(call, std::move(rows), to_json, {{"total", total}});
}

void ActivityCalls::history(ControlCall& call) const {
  if (!call.arguments_ok()) return;
  struct Row {
    Event event;
    std::optional<ClientStats::Failed> failed;
  };
  std::vector<Row> rows;
  rows.reserve(events_.size() + resolver_.client_stats().failures().size());
  for (const Event& event : events_) {
    if (call.may_see(event.owner)) rows.push_back({event});
  }
  for (const ClientStats::Failed& failed : resolver_.client_stats().failures()) {
    if (call.may_see(failed.origin.requester)) rows.push_back({{failed.when, Severity::warning}, failed});
  }
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return row.event.when; });
  send_rows(call, std::move(rows), [now = scheduler_.now(), wall = wall_time()](const Row& row) {
    const Duration time = wall - (now - row.event.when);
    if (!row.failed) return event_json(time, name_of(Topic::fabric), row.event.severity, row.event.message);
    const ClientStats::Failed& failed = *row.failed;
    const std::string destination = spell(failed.destination);
    Json item = event_json(time, name_of(Topic::failure), row.event.severity,
                           fmt::format("{}: {}", destination, failure_in_words(failed)));
    item["destination"] = destination;
    item["code"] = failed.failure == Failure::none ? "given_up" : name_of(failed.failure);
    item["count"] = failed.count;
    item.update(origin_json(failed.origin, failed.program));
    return item;
  });
}

}  // namespace acmd
