#include "server/control/resolve_call.h"

#include <deque>
#include <nlohmann/json.hpp>

#include "control/records.h"
#include "host/resolver.h"
#include "server/control/explain.h"

namespace acmd {
namespace {

Outcome outcome_of(const Answer& answer) {
  if (!answer.ok()) return Outcome::failure;
  if (answer.stale) return Outcome::stale;
  return answer.address_cached && answer.path_cached ? Outcome::hit : Outcome::miss;
}

class ResolveBatch {
 public:
  ResolveBatch(ControlCall& call, Resolver& resolver)
      : call_(call),
        resolver_(resolver),
        common_{.source = call.request().address("source"),
                .pkey = call.request().pkey(),
                .constraints = call.request().constraints(),
                .requester = call.requester()},
        verify_(call.request().flag("verify")) {
    common_.pid = call.pid();
    for (const Address& destination : call.request().addresses("destinations"))
      slots_.push_back({destination});
  }

  bool step() {
    if (started_ < slots_.size()) {
      ask(started_++);
    } else if (!ready_.empty()) {
      call_.item(report(ready_.front()));
      ready_.pop_front();
      ++reported_;
    } else if (reported_ == slots_.size()) {
      call_.finish(Json::object());
    } else {
      host_.reset();
      return false;
    }
    return true;
  }

 private:
  struct Slot {
    Address destination;
    Ticket ticket;
    Answer answer;
    Duration took{};
    std::unique_ptr<Answer> from_sa;
  };

  Question question_for(size_t index) const {
    Question question = common_;
    question.destination = slots_[index].destination;
    return question;
  }

  void ask(size_t index) {
    const Question question = question_for(index);
    const auto answered = [this, index, start = Clock::now()](const Answer& answer) {
      slots_[index].took = Clock::now() - start;
      slots_[index].answer = answer;
      verify_&& answer.ok() ? ask_sa(index) : mark_ready(index);
    };
    if (const auto answer = resolver_.answer_now(question)) return answered(*answer);
    slots_[index].ticket = resolver_.resolve(question, answered);
  }

  void ask_sa(size_t index) {
    Question question = question_for(index);
    question.force_sa = true;
    slots_[index].ticket = resolver_.resolve(question, [this, index](const Answer& answer) {
      slots_[index].from_sa = std::make_unique<Answer>(answer);
      mark_ready(index);
    });
  }

  void mark_ready(size_t index) {
    ready_.push_back(index);
    call_.wake();
  }

  Json report(size_t index) {
    if (!host_) {
      host_ = resolver_.view();
      findings_ = diagnose(*host_);
    }
    const Slot& slot = slots_[index];
    const Answer& answer = slot.answer;
    const Question question = question_for(index);
    Json item{{"index", index},
              {"destination", spell(slot.destination)},
              {"outcome", name_of(outcome_of(answer))},
              {"seconds", json_seconds(slot.took)}};
    if (answer.ok()) {
      item["path"] = json_of(answer.path, answer.port_rate);
    } else {
      item["failure"] = failure_json(question, answer, *host_);
    }
    item["steps"] = steps_json(answer, *host_);
    item["findings"] = json_of(findings_about(question, answer, *host_, findings_));
    if (slot.from_sa && slot.from_sa->ok()) {
      item["verify"]["differences"] = differences(answer.path, slot.from_sa->path);
    } else if (slot.from_sa) {
      item["verify"]["failure"] = failure_json(question, *slot.from_sa, *host_);
    }
    return item;
  }

  Json failure_json(const Question& question, const Answer& answer, const HostView& host) const {
    const Explanation why = explain(question, answer, findings_about(question, answer, host, findings_));
    return {{"code", name_of(answer.failure)},
            {"step", why.step},
            {"problem", why.problem},
            {"cure", why.cure},
            {"remembered", why.remembered}};
  }

  // Those that succeeded.
  static Json steps_json(const Answer& answer, const HostView& host) {
    const auto lookup = [](std::string_view origin, bool cached, Duration age, Duration wait) {
      return Json{{"origin", origin},
                  {"cached", cached},
                  {"age_seconds", json_seconds(age)},
                  {"seconds", json_seconds(wait)}};
    };
    Json steps = Json::object();
    if (const EndpointView* const endpoint = host.endpoint(answer.endpoint)) {
      steps["endpoint"] = {{"port", endpoint->id.port.to_string()},
                           {"pkey", endpoint->pkey.to_string()},
                           {"source", answer.source ? Json(spell(answer.source)) : Json()},
                           {"chosen_by", name_of(answer.endpoint_choice)}};
    }
    if (answer.address_origin != AddressOrigin::none) {
      steps["address"] = lookup(name_of(answer.address_origin), answer.address_cached, answer.address_age,
                                answer.address_wait);
      steps["address"]["gid"] = answer.path.dgid ? Json(answer.path.dgid.to_string()) : Json();
    }
    if (answer.ok()) {
      steps["path"] =
          lookup(name_of(answer.path_origin), answer.path_cached, answer.path_age, answer.path_wait);
      steps["path"]["reason"] = name_of(answer.reason);
    }
    return steps;
  }

  static Json differences(const PathRecord& ours, const PathRecord& from_sa) {
    const Json left = json_of(ours);
    const Json right = json_of(from_sa);
    Json list = Json::array();
    for (auto field = left.begin(); field != left.end(); ++field) {
      const Json& other = right.at(field.key());
      if (*field != other) list.push_back({{"field", field.key()}, {"acmd", *field}, {"sa", other}});
    }
    return list;
  }

  ControlCall& call_;
  Resolver& resolver_;
  Question common_;
  bool verify_;
  std::vector<Slot> slots_;
  size_t started_ = 0;
  size_t reported_ = 0;
  std::deque<size_t> ready_;
  // Shared by the answers that come together.
  std::optional<HostView> host_;
  std::vector<Finding> findings_;
};

}  // namespace

void answer_resolve(ControlCall& call, Resolver& resolver) {
  const auto batch = std::make_shared<ResolveBatch>(call, resolver);
  if (!call.arguments_ok()) return;
  call.end_with_client();
  call.produce([batch] { return batch->step(); });
}

}  // namespace acmd
