// One port's requests to the SA: a fair queue, a window, retries and back-off.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/counters.h"
#include "base/fair_queue.h"
#include "base/log.h"
#include "base/pacer.h"
#include "base/scheduler.h"
#include "base/ticket.h"
#include "ib/mad.h"
#include "ib/port.h"
#include "interfaces/sa_link.h"
#include "sa/recent_latency.h"
#include "sa/tries.h"
#include "sa/window.h"

namespace acmd {

struct SaSettings {
  // A request has `retries` + 1 times this and the subnet time-out, however often it is sent in that time.
  Duration timeout = 2s;
  unsigned retries = 2;
  std::optional<unsigned> depth;  // A hard limit on requests in flight. Without it the window adapts.
};

struct SaReply;

struct SaRequest {
  SaMethod method{};
  SaAttribute attribute{};
  uint64_t mask = 0;
  std::vector<uint8_t> record;
  Requester requester;
  // Nobody is waiting: one such request goes at a time, and behind a queue of others it gets every ninth
  // turn.
  bool background = false;
  // Tried once, and its silence says nothing about the SA: for tables and what an SA may not have.
  bool optional = false;
  // With no daemon its asker would be at the SA already. From then on it does not wait for the window, unless
  // the site has set a depth or the SA is dropping requests.
  std::optional<TimePoint> send_by;
  const void* owner = nullptr;  // For hasten().
  // Called as its first try leaves. It must not call the client.
  std::function<void()> on_sent;
  // Gets an answer that comes once the request has ended or was withdrawn, or that a change of the port or
  // the SM has voided.
  std::function<void(const SaReply&)> on_late;
};

struct SaReply {
  bool ok() const { return message && message->header.status == SaStatus::ok; }

  // Empty where the SA is dead, or stayed silent or busy. It is valid during the callback only. Its payload
  // is at least as long as the request's record, unless it is a table or has an error status.
  std::optional<SaMessage> message;
  // Some try went unanswered, so the SA may have acted on it whatever the reply says.
  bool lost_try = false;
  // From its first try to now.
  Duration latency{};
  // When the try that was answered was sent: the answer was true at some moment since.
  TimePoint sent;
};

// A dead SA counts as silent.
enum class SaHealth : uint8_t { untried, answering, busy, silent };
constexpr auto names(SaHealth) {
  return std::to_array<std::string_view>({"untried", "answering", "busy", "silent"});
}

enum class SaCount : uint8_t { requests, retries, answers, timeouts, busy, reports };
constexpr auto names(SaCount) {
  return std::to_array<std::string_view>({"requests", "retries", "answers", "timeouts", "busy", "reports"});
}

enum class SaDrop : uint8_t { malformed, wrong_sender, unexpected };
constexpr auto names(SaDrop) {
  return std::to_array<std::string_view>({"sa_malformed", "sa_wrong_sender", "sa_unexpected"});
}

struct SaStats {
  Counters<SaCount> counts;  // Each try counts as a request.
  Counters<SaDrop> drops;
  LatencyHistogram latency;
  RecentLatency recent;
};

class SaClient {
 public:
  using Handler = std::function<void(const SaReply&)>;

  // What one local user may ask of the SA. More waits its turn.
  static constexpr Pace kUserPace{4096, 1ms};

  struct Hooks {
    std::function<void(Bytes notice)> on_report;  // The Report is already acknowledged.
    std::function<void()> on_error;               // out() has become true.
    std::function<void()> on_recovery;            // The SA answers again after it was out.
  };

  SaClient(Scheduler& scheduler, Log& log, SaLink& link, PortInfo port, const SaSettings& settings,
           Hooks hooks = {});
  // Calls no handler.
  ~SaClient();

  void configure(const SaSettings& settings);
  // Follows the port. Where the SM has changed, what is in flight is sent again, and the old SM's answers no
  // longer count. While the port is not active, requests fail at once.
  void set_port(const PortInfo& port, PortEvent event);
  // Feed it what the link receives.
  void receive(Bytes bytes, Lid sender);

  // Calls `handler` exactly once, and never from within send(). A request fails at once where the SA is dead,
  // or else after timeout(): from its first try, or while it is queued from the SA's last answer. Dropping
  // the ticket withdraws it. The handler may send, but must not destroy the client.
  Ticket send(SaRequest request, Handler handler);

  // Somebody with a `send_by` has come to wait for the request of this owner.
  void hasten(const void* owner, TimePoint send_by);

  const PortInfo& port() const { return port_; }
  SaHealth health() const { return health_; }
  // The SA is dead, or has been silent or busy through four rounds, which take a second unless it was slow
  // before. Only an answer or a new SM ends that, so somebody must go on asking.
  bool out() const { return health_ == SaHealth::silent || health_ == SaHealth::busy; }
  // Its host has just said that no SA runs there, and requests fail at once.
  bool dead() const { return out() && scheduler_.now() < dead_until_; }
  TimePoint health_since() const { return health_since_; }
  TimePoint last_sent() const { return last_sent_; }
  // How long a request waits for a silent SA: longer where that is known to be slow.
  Duration timeout() const { return std::max(try_time() * (settings_.retries + 1), round_trip_ * 3 / 2); }
  unsigned window() const { return window_.size(); }
  size_t in_flight() const { return flying_.size(); }
  size_t queued() const { return waiting_.size(); }
  const SaStats& stats() const { return stats_; }

 private:
  struct Interest;
  struct Call;
  using Calls = std::list<Call>;
  enum QueueClass : uint8_t { kForeground, kBackground, kOptional, kQueueClasses };

  Duration try_time() const { return settings_.timeout + port_.subnet_timeout.duration(); }
  Duration least_wait() const;
  Duration answer_wait() const;
  Duration next_round();
  bool in_doubt() const { return silent_rounds_ > 0 || out(); }
  bool demanded() const;
  bool may_pass_window() const;
  std::optional<Duration> shortest_urgent_wait() const;
  bool missed(const Call& call) const;
  TimePoint resend_time(const Call& call) const;
  TimePoint queue_deadline(const Call& call) const;

  void enqueue(Call& call);
  void dequeued(Call& call);
  void withdraw(Call& call);
  void remove(Call& call);
  void fail(Call& call);
  void fail_all(const std::function<bool(const Call&)>& which);

  void discount_stall();
  void pump();
  bool send_next();
  bool send_overdue();
  bool send_while_in_doubt();
  Call* pop(QueueClass queue_class);
  Call* pop_ordinary();
  void transmit(Call& call);
  void set_timer();
  void on_timer();
  void on_silent_round();
  void watch_for_crowd();

  void on_answer(const SaTries::Try& answered, Call* call, const SaMessage& message);
  void on_busy(Call* call);
  void on_dead(const SaTries::Try& answered);
  void take_report(const SaMessage& report, bool acknowledge);
  void set_health(SaHealth health, std::string_view error = {});

  Scheduler& scheduler_;
  Log& log_;
  SaLink& link_;
  PortInfo port_;
  Lid last_sm_lid_;  // Before the present one.
  SaSettings settings_;
  Hooks hooks_;
  SaWindow window_;
  SaTries tries_;

  Calls waiting_;  // Oldest first. Each is in one of the queues.
  Calls flying_;   // Sent at least once.
  std::array<FairQueue<Call*>, kQueueClasses> queues_;
  std::multiset<TimePoint> send_by_;  // Of those that wait.
  TimePoint crowded_until_;           // The SA turns requests away, so the window holds for all.
  unsigned background_passed_over_ = 0;
  absl::flat_hash_map<Requester, Pacer> user_pacers_;
  TimePoint paced_until_ = TimePoint::max();
  uint64_t next_call_ = 0;

  uint64_t next_serial_;
  uint64_t answered_serial_ = 0;  // The latest try that has had an answer.
  Duration round_trip_{};         // Follows a rise at once, and a fall by and by.
  TimePoint last_sent_;
  TimePoint last_answer_;
  TimePoint resumed_;  // From the last stall.

  // A round is the time in which some answer is due. After a silent one, a round has at most one try.
  std::optional<TimePoint> round_ends_;
  unsigned silent_rounds_ = 0;
  bool busy_in_round_ = false;
  bool new_demand_ = false;  // Somebody has begun to wait since the last try.
  Backoff silence_backoff_;

  SaHealth health_ = SaHealth::untried;
  TimePoint health_since_;
  TimePoint dead_until_;
  bool error_logged_ = false;
  Timer timer_;
  SaStats stats_;
};

}  // namespace acmd
