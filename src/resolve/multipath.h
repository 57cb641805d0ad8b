// Several paths between several ports: by one MultiPathRecord, or else by a PathRecord table for each pair.
#pragma once

#include <functional>
#include <list>

#include "resolve/inquiries.h"

namespace acmd {

class MultipathSearches {
 public:
  MultipathSearches(ResolveContext& context, const Endpoints& endpoints, Inquiries& inquiries);
  ~MultipathSearches();

  Ticket start(MultipathQuestion question, std::function<void(const MultipathAnswer&)> done);
  // Those that wait on this port start again.
  void on_disruption(const Port& port);
  void shut_down();

 private:
  class Search;

  ResolveContext& context_;
  const Endpoints& endpoints_;
  Inquiries& inquiries_;
  std::list<Search> searches_;
  bool shut_down_ = false;
};

}  // namespace acmd
