// From replies to the results that acmd.h's functions hand out.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "client/problem.h"
#include "ib/member.h"
#include "protocol/client.h"

namespace acmd::client {

// A result, with all that it points to.
class Outcome : public acmd_result {
 public:
  Outcome(acmd_kind of_kind, void* with_context);
  Outcome(const Outcome&) = delete;
  Outcome& operator=(const Outcome&) = delete;

  void set_address(std::string_view text);
  void set(const Problem& problem);
  void set(const acm::Reply& reply);
  void set(const MemberRecord& record);
  template <class T>
  void set(const OrProblem<T>& outcome) {
    outcome ? set(*outcome) : set(outcome.error());
  }

 private:
  void add_path(const PathRecord& record, Rate port_rate);

  std::string message_;
  std::string address_;
  std::string source_;
  std::vector<std::unique_ptr<acmd_path>> owned_paths_;
  std::vector<const acmd_path*> paths_;
  acmd_group group_{};
};

}  // namespace acmd::client
