// The questions that are waiting.
#pragma once

#include <functional>
#include <list>
#include <optional>

#include "resolve/attempt.h"
#include "resolve/audits.h"
#include "resolve/client_stats.h"

namespace acmd {

class Inquiries {
 public:
  Inquiries(Environment& env, const Endpoints& endpoints, QuestionQuota& quota);
  ~Inquiries();

  std::optional<Answer> answer_now(const Question& question);
  // Dropping the ticket ends the question, and what only it was waiting for.
  Ticket resolve(const Question& question, std::function<void(const Answer&)> done);
  // Those that wait on this port start again.
  void on_disruption(const Port& port);

  ClientStats& client_stats() { return client_stats_; }
  // Oldest first.
  void each_pending(const std::function<void(const PendingQuestion&)>& visit) const;

 private:
  struct Inquiry;

  Inquiry& admit(const Question& question);
  void go_on_behind(const Question& question, const Need& need, Answer& answer);
  void advance(Inquiry& inquiry);
  void wait_for_address(Inquiry& inquiry, const Need& need, const Address& source);
  void wait_for_path(Inquiry& inquiry, const Need& need);
  Ticket ask_sa(Inquiry& inquiry, const Need& need, std::optional<TimePoint> send_by);
  void wait_for(Inquiry& inquiry, const Need& need, const Answer& so_far);
  void record(const Question& question, const Need& need, const Answer& answer,
              std::optional<Duration> waited);
  void finish(Inquiry& inquiry, const Need& need, Answer& answer);

  Environment& env_;
  const Endpoints& endpoints_;
  QuestionQuota& quota_;
  ClientStats client_stats_;
  Audits audits_;
  std::list<Inquiry> inquiries_;
};

}  // namespace acmd
