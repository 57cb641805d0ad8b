// What the SA says: whether it is there, whether it loses requests, and which groups the daemons have made.
#include <absl/strings/str_join.h>
#include <unistd.h>

#include <list>

#include "apps/acmctl/checkup.h"
#include "apps/acmctl/sa_losses.h"
#include "fabric/adapters.h"
#include "ib/member.h"
#include "protocol/peer.h"
#include "sa/client.h"

namespace acmd {
namespace {

// Fewer can be chance. Where the SA loses 40%, doctor finds fewer once in 400 runs.
constexpr size_t kTooManyLost = 3;

// Asks one port's SA whether it is there, for a path, and then which groups the daemons have made.
class SaProbe {
 public:
  SaProbe(Scheduler& scheduler, PortInfo port) : port_(std::move(port)), losses_(scheduler) {}

  Result<> start(Scheduler& scheduler, Log& log, Fabric& fabric, std::function<void()> done) {
    auto link = fabric.open_sa_link(port_.id, [this](Bytes bytes, Lid sender) {
      if (!losses_.receive(bytes)) client_->receive(bytes, sender);
    });
    if (!link) return tl::unexpected(link.error());
    link_ = std::move(*link);
    done_ = std::move(done);
    client_ =
        std::make_unique<SaClient>(scheduler, log, *link_, port_, SaSettings{.timeout = 1s, .retries = 1});
    ticket_ = client_->send({.method = SaMethod::get, .attribute = SaAttribute::class_port_info},
                            [this](const SaReply& reply) {
                              answered_ = reply.message.has_value();
                              latency_ = Clock::now() - reply.sent;
                              answered_ ? ask_for_path() : done_();
                            });
    return {};
  }

  const PortInfo& port() const { return port_; }
  bool answered() const { return answered_; }
  // The shorter of two round trips, so that one delay means nothing.
  Duration latency() const { return latency_; }
  const SaLosses& losses() const { return losses_; }
  // Empty where it gives paths.
  const std::string& path_error() const { return path_error_; }
  // Empty where the SA did not tell.
  const std::optional<std::vector<PeerGroupName>>& groups() const { return groups_; }

 private:
  // From the port to itself. Even "no such path" shows that the SA works on paths.
  void ask_for_path() {
    losses_.send_burst(*link_, port_);
    std::vector<uint8_t> record(PathRecord::kSize);
    const PathQuery query{.sgid = port_.gid, .dgid = port_.gid};
    query.record().store(record);
    ticket_ = client_->send({SaMethod::get, SaAttribute::path_record, query.mask(), record},
                            [this](const SaReply& reply) {
                              if (!reply.message) {
                                path_error_ = "ignores path queries";
                              } else if (const SaStatus status = reply.message->header.status;
                                         !reply.ok() && status != SaStatus::no_records) {
                                path_error_ = fmt::format("refuses path queries with {}", describe(status));
                              }
                              if (reply.message) latency_ = std::min(latency_, Clock::now() - reply.sent);
                              losses_.await_stragglers([this] { ask_for_groups(); });
                            });
  }

  void ask_for_groups() {
    if (losses_.lost() != 0) losses_.send_burst(*link_, port_);
    std::vector<uint8_t> record(MemberRecord::kSize);
    MemberRecord{.qkey = kManagementQKey}.store(record);
    ticket_ = client_->send({SaMethod::get_table, SaAttribute::member_record, member_mask::kQKey, record},
                            [this](const SaReply& reply) {
                              if (reply.message && reply.ok()) read_groups(*reply.message);
                              losses_.await_stragglers(done_);
                            });
  }

  void read_groups(const SaMessage& table) {
    const auto size = table.table_size(MemberRecord::kSize);
    if (!size) return;
    std::vector<PeerGroupName>& groups = groups_.emplace();
    for (size_t i = 0; i < *size; ++i) {
      const auto name = PeerGroupName::of(MemberRecord::load(table.table_record(i)).mgid);
      if (name && std::ranges::find(groups, *name) == groups.end()) groups.push_back(*name);
    }
  }

  PortInfo port_;
  SaLosses losses_;
  std::unique_ptr<SaLink> link_;
  std::unique_ptr<SaClient> client_;
  Ticket ticket_;
  std::function<void()> done_;
  bool answered_ = false;
  Duration latency_{};
  std::string path_error_;
  std::optional<std::vector<PeerGroupName>> groups_;
};

// A host with `route_prot acm` also makes a group of its port's own rate and MTU, which is no sign of
// discord.
void compare_groups(Checkup& checkup, const EndpointView& endpoint, const PortInfo& port,
                    const std::vector<PeerGroupName>& groups, const ResolveOptions& options) {
  const PeerGroupName ours{endpoint.id.partition, options.min_rate, options.min_mtu};
  const bool exists = std::ranges::find(groups, ours) != groups.end();
  std::vector<std::string> others;
  bool only_faster = true;
  for (const PeerGroupName& group : groups) {
    if (group == ours || !group.pkey.same_partition(ours.pkey)) continue;
    others.push_back(fmt::format("min_rate {} with min_mtu {}", group.rate, group.mtu));
    only_faster =
        only_faster && group.rate.mbps() >= ours.rate.mbps() && group.mtu.bytes() >= ours.mtu.bytes();
  }
  if (others.empty() || (exists && only_faster && options.route_prot == RouteProtocol::acm)) return;
  checkup.findings.push_back(
      {exists ? FindingSeverity::warning : FindingSeverity::error, Check::group,
       fmt::format("in partition {} this host uses min_rate {} with min_mtu {}, but others use {}", ours.pkey,
                   ours.rate, ours.mtu, absl::StrJoin(others, ", or ")),
       fmt::format(
           "Give all hosts the same values: those that differ cannot resolve each other's names.{}",
           exists && only_faster ? " But hosts with 'route_prot acm' make a faster group on purpose." : ""),
       port.id});
}

void report_probe(Checkup& checkup, const SaProbe& probe, const HostView& host,
                  const ResolveOptions& options) {
  const PortInfo& port = probe.port();
  checkup.add_seen(Check::sa, fmt::format("the SA at LID {} answers on {} in {}", port.sm_lid, port.id,
                                          human(probe.latency())));
  if (const SaLosses& losses = probe.losses(); losses.lost() >= kTooManyLost) {
    checkup.findings.push_back(
        {FindingSeverity::warning, Check::sa,
         fmt::format("{} of {} requests to the SA at LID {} got no answer, on port {}", losses.lost(),
                     losses.sent(), port.sm_lid, port.id),
         "If other hosts see that too, the subnet manager is overloaded: look at its log. If not, look for "
         "errors on the way to it, with 'ibqueryerrors'.",
         port.id});
  }
  if (!probe.groups()) {
    return checkup.findings.push_back({FindingSeverity::note, Check::group,
                                       fmt::format("the SA did not list its groups on {}", port.id),
                                       "Compare min_rate and min_mtu with other hosts' by 'acmctl config'."});
  }
  for (const EndpointView& endpoint : host.endpoints) {
    if (endpoint.id.port == port.id) compare_groups(checkup, endpoint, port, *probe.groups(), options);
  }
}

}  // namespace

void check_sa(Checkup& checkup, const HostView& host, const ResolveOptions& options) {
  EventLoop loop;
  Log log{loop.scheduler(), [](Severity, std::string_view) {}};
  Adapters adapters{loop, log};
  std::list<SaProbe> probes;
  adapters.start({.update_port = [](const PortInfo&, PortEvent) {},
                  .remove_device =
                      [&](std::string_view) {
                        probes.clear();
                        loop.stop();
                      }});
  size_t running = 0;
  for (const PortView& port : host.ports) {
    if (!port.info.active()) continue;
    const Result<> started =
        probes.emplace_back(loop.scheduler(), port.info).start(loop.scheduler(), log, adapters, [&] {
          if (--running == 0) loop.stop();
        });
    if (started) {
      ++running;
      continue;
    }
    probes.pop_back();
    const bool root = ::geteuid() == 0;
    checkup.findings.push_back({root ? FindingSeverity::error : FindingSeverity::note, Check::sa,
                                fmt::format("the SA was not asked on {}: {}", port.info.id, started.error()),
                                root ? "Run 'modprobe ib_umad'." : "Run doctor as root for this check."});
  }
  if (running != 0) loop.run();
  checkup.asked_sa = !probes.empty();
  std::vector<PortInfo> unanswered;
  std::vector<std::pair<PortInfo, Duration>> latencies;
  for (const SaProbe& probe : probes) {
    probe.answered() ? report_probe(checkup, probe, host, options) : unanswered.push_back(probe.port());
    if (probe.answered()) latencies.emplace_back(probe.port(), probe.latency());
  }
  if (auto slow = slow_sa_finding(latencies)) checkup.findings.push_back(std::move(*slow));
  const auto troubled =
      std::ranges::find_if(probes, [](const SaProbe& probe) { return !probe.path_error().empty(); });
  if (troubled != probes.end()) {
    checkup.findings.push_back(
        {FindingSeverity::error, Check::sa,
         fmt::format("the SA at LID {} runs, but {}, on port {}", troubled->port().sm_lid,
                     troubled->path_error(), troubled->port().id),
         "Look at the subnet manager's log: it may be overloaded, or limit what this host may ask.",
         troubled->port().id});
  }
  if (!unanswered.empty()) checkup.findings.push_back(silent_sa_finding(unanswered));
}

}  // namespace acmd
