// Several paths between several ports: by one MultiPathRecord, or else by a PathRecord table for each pair.
#pragma once

#include <functional>
#include <list>

#include "resolve/inquiries.h"

namespace acmd {

class MultipathSearches {
 public:
  MultipathSearches(Environment& env, const Endpoints& endpoints, Inquiries& inquiries, QuestionQuota& quota);
  ~MultipathSearches();

  Ticket start(MultipathQuestion question, std::function<void(const MultipathAnswer&)> done);
  // Those that wait on this port start again.
  void on_disruption(const Port& port);

 private:
  class Search;

  Environment& env_;
  const Endpoints& endpoints_;
  Inquiries& inquiries_;
  QuestionQuota& quota_;
  std::list<Search> searches_;
};

}  // namespace acmd
