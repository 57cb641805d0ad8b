// The publisher's questions to the SA, one at a time, and an account of the time that they take.
#pragma once

#include <functional>

#include "base/counters.h"
#include "base/result.h"
#include "ib/sa_records.h"
#include "map/publisher/policy.h"
#include "map/publisher/reading.h"
#include "map/publisher/topology.h"
#include "sa/client.h"

namespace acmd::publisher {

class Reader {
 public:
  template <class T>
  using Done = std::function<void(Result<T>)>;

  Reader(Scheduler& scheduler, SaClient& sa) : scheduler_(scheduler), sa_(sa) {}

  // Each takes the place of the question before, whose handler is then not called.
  void line(const LineId& id, const QosFields& fields, Done<Reading> done);
  void features(Done<SaFeatures> done);
  // The master's record, or none where the SA refuses to tell.
  void sm(Done<std::optional<SmRecord>> done);
  void topology(Done<Topology> done);
  void cancel() { ticket_.reset(); }

  // Of the questions that were answered, from asking to the answer. Others' requests ahead of ours count too.
  Duration time_taken() const { return time_taken_; }
  uint64_t requests() const { return requests_; }

 private:
  void ask(SaRequest request, std::string_view what, Done<SaMessage> done);
  template <class Record>
  void table(SaRequest request, std::string_view what, Done<std::vector<Record>> done);

  Scheduler& scheduler_;
  SaClient& sa_;
  Ticket ticket_;
  Duration time_taken_{};
  uint64_t requests_ = 0;
};

// For a path with these fields.
SaRequest path_request(SaMethod method, PathQuery query, const QosFields& fields);

}  // namespace acmd::publisher
