#include "resolve/multipath.h"

#include <algorithm>
#include <utility>

#include "ib/sa_records.h"
#include "paths/sources/local_paths.h"

namespace acmd {
namespace {

// An SA may give more than was asked for, but under the largest LMC two ports have no more than this.
constexpr size_t kLargestPathTable = 128 * 128;

bool lacks_multipath(const SaReply& reply) {
  if (!reply.message) return true;
  const SaStatus status = reply.message->header.status;
  return status == SaStatus::method_unsupported || status == SaStatus::attribute_unsupported ||
         status == SaStatus::bad_version || status == SaStatus::denied;
}

}  // namespace

class MultipathSearches::Search {
 public:
  Search(MultipathSearches& all, MultipathQuestion question)
      : all_(all), question_(std::move(question)), timer_(all.env_.scheduler, [this] { begin(); }) {}

  Ticket start(std::list<Search>::iterator self, std::function<void(const MultipathAnswer&)> done) {
    self_ = self;
    restart();
    return asker_.add(std::move(done));
  }

  void restart() {
    steps_.clear();
    endpoint_ = nullptr;
    timer_.start({});
  }

  bool waits_on(const Port& port) const { return endpoint_ != nullptr && &endpoint_->port() == &port; }

 private:
  void begin() {
    if (asker_.empty()) return finish({});
    const std::vector<Address>& sources = question_.sources;
    if (question_.destinations.empty()) return finish({Failure::bad_destination});
    if (!seat_ ||
        std::max<size_t>(sources.size(), 1) + question_.destinations.size() > MultipathQuery::kMaxGids) {
      return finish({Failure::over_limit});
    }

    // From our port among the sources, if there is one, and else from the default endpoint.
    Question base{.pkey = question_.pkey, .gid_only = true, .requester = question_.requester};
    ChosenEndpoint chosen;
    for (size_t i = 0; i <= sources.size() && chosen.for_path == nullptr; ++i) {
      base.source = i < sources.size() ? sources[i] : Address{};
      chosen = choose_endpoint(all_.endpoints_, base);
    }
    if (chosen.for_path == nullptr) return finish({chosen.failure});
    endpoint_ = chosen.for_path;
    if (!endpoint_->usable()) return finish({Failure::port_down});
    base.port = endpoint_->port().info().id;

    query_ = {.sources = std::vector<Gid>(std::max<size_t>(sources.size(), 1), endpoint_->port().info().gid),
              .destinations = std::vector<Gid>(question_.destinations.size()),
              .pkey = question_.pkey ? question_.pkey : endpoint_->pkey(),
              .path_count = std::clamp<uint8_t>(question_.path_count, 1, MultipathQuery::kMaxPaths),
              .independent = question_.independent,
              .constraints = question_.constraints};
    drop_best(query_.constraints);
    open_ = 0;
    for (size_t i = 0; i < sources.size(); ++i) find_gid(base, sources[i], query_.sources[i]);
    for (size_t i = 0; i < query_.destinations.size(); ++i)
      find_gid(base, question_.destinations[i], query_.destinations[i]);
  }

  void find_gid(Question question, const Address& address, Gid& gid) {
    question.destination = address;
    ++open_;
    steps_.push_back(all_.inquiries_.resolve(question, [this, &address, &gid](const Answer& answer) {
      if (!answer.ok()) return finish({answer.failure, answer.sa_status, address});
      gid = answer.path.dgid;
      if (--open_ == 0) ask_multipath();
    }));
  }

  void ask_multipath() {
    Port& port = endpoint_->port();
    if (!port.features().last().value_or(SaFeatures{.multipath = true}).multipath) return ask_tables();
    SaRequest request{.method = SaMethod::get_multi,
                      .attribute = SaAttribute::multipath_record,
                      .mask = multipath_mask(query_),
                      .record = encode_multipath(query_),
                      .requester = question_.requester,
                      .optional = true};
    steps_.push_back(port.sa().send(std::move(request), [this](const SaReply& reply) {
      if (lacks_multipath(reply)) return ask_tables();
      tables_.assign(1, {});
      if (take_table(reply, tables_.front())) succeed(/*from_multipath_record=*/true);
    }));
  }

  void ask_tables() {
    tables_.assign(query_.sources.size() * query_.destinations.size(), {});
    for (const Gid sgid : query_.sources) {
      for (const Gid dgid : query_.destinations) {
        const PathQuery pair{.sgid = sgid,
                             .dgid = dgid,
                             .pkey = query_.pkey,
                             .path_count = query_.path_count,
                             .constraints = query_.constraints};
        const auto answered = [this, index = open_++](const SaReply& reply) {
          if (take_table(reply, tables_[index]) && --open_ == 0) succeed(/*from_multipath_record=*/false);
        };
        steps_.push_back(endpoint_->port().sa().send(
            path_request(SaMethod::get_table, pair, {.requester = question_.requester}), answered));
      }
    }
  }

  // Returns whether the search goes on.
  bool take_table(const SaReply& reply, std::vector<PathRecord>& table) {
    const Failure failure = failure_of(reply);
    if (failure == Failure::no_path) return true;
    if (auto paths = path_table(reply, kLargestPathTable)) {
      // OpenSM's order of rates can break a bound. A path may always be used below its rate.
      const PathConstraints& wanted = query_.constraints;
      for (const PathRecord& path : *paths) {
        const auto fitted =
            breaks_bound(path, wanted)
                ? fit_path(path, {.mtu = wanted.mtu, .rate = wanted.rate, .lifetime = wanted.lifetime})
                : path;
        if (fitted) table.push_back(*fitted);
      }
      return true;
    }
    finish({failure == Failure::none ? Failure::sa_refused : failure,
            reply.message ? reply.message->header.status : SaStatus{}});
    return false;
  }

  // Takes one path of each pair in turn, which shares fewer ports than all of one pair would.
  void succeed(bool from_multipath_record) {
    MultipathAnswer answer{.from_multipath_record = from_multipath_record};
    for (size_t round = 0; round < query_.path_count; ++round) {
      for (const std::vector<PathRecord>& table : tables_) {
        if (round >= table.size() || answer.paths.size() == query_.path_count) continue;
        answer.paths.push_back(as_served(table[round]));
      }
    }
    if (answer.paths.empty()) answer.failure = Failure::no_path;
    finish(answer);
  }

  MultipathAnswer::Path as_served(PathRecord path) const {
    for (const auto& port : all_.endpoints_.ports().all()) {
      if (!port->info().has_gid(path.sgid)) continue;
      add_grh_if_required(path, port->info());
      return {path, port->info().rate};
    }
    return {path};
  }

  void finish(const MultipathAnswer& answer) {
    seat_.reset();
    asker_.notify(answer);
    all_.searches_.erase(self_);
  }

  MultipathSearches& all_;
  MultipathQuestion question_;
  std::list<Search>::iterator self_;
  Waiters<const MultipathAnswer&> asker_{[this] { timer_.start({}); }};
  QuestionQuota::Seat seat_ = all_.quota_.take(question_.requester);
  Endpoint* endpoint_ = nullptr;
  MultipathQuery query_;
  std::vector<std::vector<PathRecord>> tables_;
  size_t open_ = 0;
  std::vector<Ticket> steps_;
  Timer timer_;
};

MultipathSearches::MultipathSearches(Environment& env, const Endpoints& endpoints, Inquiries& inquiries,
                                     QuestionQuota& quota)
    : env_(env), endpoints_(endpoints), inquiries_(inquiries), quota_(quota) {}

MultipathSearches::~MultipathSearches() = default;

Ticket MultipathSearches::start(MultipathQuestion question,
                                std::function<void(const MultipathAnswer&)> done) {
  Search& search = searches_.emplace_back(*this, std::move(question));
  return search.start(std::prev(searches_.end()), std::move(done));
}

void MultipathSearches::on_disruption(const Port& port) {
  for (Search& search : searches_) {
    if (search.waits_on(port)) search.restart();
  }
}

}  // namespace acmd
