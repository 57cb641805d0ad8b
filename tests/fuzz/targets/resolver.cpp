// The SA's answers and tables, and peers' datagrams, into a real resolver that has questions open.
#include "host/resolver.h"

#include <map>
#include <memory>

#include "protocol/peer.h"
#include "tests/fuzz/targets/scripted_sa.h"
#include "tests/fuzz/targets/targets.h"

namespace acmd::fuzz {
namespace {

constexpr size_t kMaxQuestions = 600;

// The far ends of the resolver's links.
struct Wires : Fabric, IpStack {
  struct ToSa : SaLink {
    explicit ToSa(Wires& owner) : wires(owner) {}
    ~ToSa() override { wires.from_sa = nullptr; }
    void send(const PortInfo&, Bytes message, Duration) override { wires.sa.on_request(message); }
    bool accept_reports() override { return true; }

    Wires& wires;
  };

  struct ToPeers : PeerLink {
    ToPeers(Wires& owner, Receiver receiver) : wires(owner), receive(std::move(receiver)) {
      wires.peer_links.push_back(this);
    }
    ~ToPeers() override { std::erase(wires.peer_links, this); }
    void send(const PeerRoute&, Bytes bytes) override {
      const auto message = PeerMessage::parse(bytes);
      require(message.has_value(), "what goes to a peer is well-formed");
      if (message && message->kind == PeerMessage::Kind::request) requests.push_back(*message);
    }
    void attach(Gid, Lid) override {}
    void detach(Gid, Lid) override {}

    Wires& wires;
    Receiver receive;
    std::vector<PeerMessage> requests;
  };

  Result<std::unique_ptr<SaLink>> open_sa_link(const PortId&, SaLink::Receiver receiver) override {
    from_sa = std::move(receiver);
    return std::make_unique<ToSa>(*this);
  }
  Result<std::unique_ptr<ProbeLink>> open_probe_link(const PortId&, ProbeLink::Receiver) override {
    return fail("no probes");
  }
  Result<std::unique_ptr<PeerLink>> open_peer_link(const PortId&, const PeerLink::Settings&,
                                                   PeerLink::Receiver receiver) override {
    return std::make_unique<ToPeers>(*this, std::move(receiver));
  }
  const Address* source_for(const Address&) override {
    static const Address kSource = Address::parse("10.0.0.0").value();
    return &kSource;
  }
  // No address here belongs to an interface.
  IpReach reach(const Address&, const Address&, int) override { throw std::logic_error{"no interface"}; }
  Neighbour neighbour(const Address&, int) override { throw std::logic_error{"no interface"}; }
  Ticket follow_neighbours(NeighbourListener) override { throw std::logic_error{"no interface"}; }
  bool solicit(const Address&, int, Solicit) override { throw std::logic_error{"no interface"}; }
  bool behind() override { return false; }
  void catch_up() override {}

  ScriptedSa sa;
  SaLink::Receiver from_sa;
  std::vector<ToPeers*> peer_links;
};

Address address_of_host(uint8_t host, uint8_t kind) {
  if (kind == 0) return Address{gid_of_host(host)};
  if (kind == 1) return Address{lid_of_host(host)};
  return Address::parse(fmt::format("{}{}", kind == 2 ? "node" : "10.0.0.", host)).value_or(Address{});
}

class ResolverBench {
 public:
  explicit ResolverBench(Bytes input) : script_(input) {
    resolver_ = std::make_unique<Resolver>(scheduler_, log_, wires_, wires_, some_config());
    resolver_->update_port(own_port(), PortEvent::changed);
    scheduler_.advance(2s);
  }

  void run() {
    while (!script_.done()) {
      step();
      scheduler_.advance(0ms);
    }
    // Nobody answers from here on.
    for (int minutes = 0; minutes < 120 && !open_.empty(); ++minutes) scheduler_.advance(1min);
    require(open_.empty(), "every question is answered");
    look_in();
    bool stopped = false;
    resolver_->shut_down([&] { stopped = true; });
    scheduler_.advance(2s);
    require(stopped, "shutting down ends");
    resolver_.reset();
    require(scheduler_.running_timers() == 0, "no timer outlives the resolver");
  }

 private:
  ResolverConfig some_config() {
    ResolverConfig config{.host_name = "node0"};
    const uint8_t bits = script_.number();
    if ((bits & 1) != 0) config.options.route_prot = RouteProtocol::acm;
    if ((bits & 2) != 0) config.options.loopback_prot = LoopbackProtocol::none;
    if ((bits & 4) != 0) config.options.sa_depth = 1;
    if ((bits & 8) != 0) config.options.route_timeout = config.options.addr_timeout = script_.below(2) * 1min;
    if ((bits & 16) != 0) config.options.qos_service_ids = std::vector<ServiceIdRange>{{1, 1}};
    config.options.sa_traps = (bits & 32) != 0;
    config.options.addr_fallback.sa = (bits & 64) != 0;
    if ((bits & 128) != 0) {
      config.addresses = std::vector<AddressEntry>{{address_of_host(0, 2), own_port().id},
                                                   {address_of_host(0, 3), own_port().id, PKey{0x8001}}};
    }
    return config;
  }

  Address some_address() {
    const uint8_t host = some_host(script_);
    return address_of_host(host, script_.below(4));
  }

  Question some_question() {
    Question question{.destination = some_address(), .requester = Requester::user(script_.below(2))};
    if (!script_.one_in(2)) return question;
    const uint8_t bits = script_.number();
    question.no_delay = (bits & 1) != 0;
    question.force_sa = (bits & 2) != 0;
    question.gid_only = (bits & 4) != 0;
    question.unhinted = (bits & 8) != 0;
    if ((bits & 16) != 0) question.pkey = PKey{0x8001};
    if ((bits & 32) != 0) question.source = some_address();
    if ((bits & 64) != 0) question.constraints.service_id = script_.below(3);
    if ((bits & 128) != 0) {
      question.constraints = PathConstraints::of(PathRecord::load(padded(script_.take(PathRecord::kSize))));
    }
    return question;
  }

  static std::vector<uint8_t> padded(Bytes bytes) {
    std::vector<uint8_t> record = exact_copy(bytes);
    record.resize(PathRecord::kSize);
    return record;
  }

  static void check_answer(const Question& question, const Answer& answer) {
    if (!answer.ok()) return;
    const Address& wanted = question.destination;
    require(static_cast<bool>(answer.path.dgid), "an answer has a GID");
    // Asked under the link-local prefix, the SA answers with the subnet's.
    require(wanted.type() != Address::Type::gid || answer.path.dgid.guid == wanted.gid().guid,
            "an answer is for its GID");
    if (question.gid_only) return;
    require(answer.path.dlid.is_unicast(), "a path leads to a port");
    require(wanted.type() != Address::Type::lid || answer.path.dlid == wanted.lid(),
            "an answer is for its LID");
  }

  void answered(size_t number) { require(open_.erase(number) == 1, "a question is answered once"); }

  void ask(const Question& question) {
    if (const auto answer = resolver_->answer_now(question)) return check_answer(question, *answer);
    if (asked_ == kMaxQuestions) return;
    const size_t number = asked_++;
    Ticket ticket = resolver_->resolve(question, [this, number, question](const Answer& answer) {
      check_answer(question, answer);
      answered(number);
    });
    open_.emplace(number, std::move(ticket));
  }

  void ask_for_paths() {
    if (asked_ == kMaxQuestions) return;
    const size_t number = asked_++;
    MultipathQuestion question{.destinations = {some_address(), some_address()},
                               .path_count = static_cast<uint8_t>(1 + script_.below(4))};
    if (script_.one_in(2)) question.sources = {some_address()};
    const size_t most = question.path_count;
    Ticket ticket =
        resolver_->find_paths(std::move(question), [this, number, most](const MultipathAnswer& answer) {
          require(answer.paths.size() <= most, "there are no more paths than were asked for");
          answered(number);
        });
    open_.emplace(number, std::move(ticket));
  }

  void hear_peer() {
    if (wires_.peer_links.empty()) return;
    Wires::ToPeers& link = *wires_.peer_links[script_.below(wires_.peer_links.size())];
    PeerMessage message;
    if (!link.requests.empty() && !script_.one_in(2)) {
      const PeerMessage& request = link.requests.rbegin()[script_.below(link.requests.size())];
      message = {
          .kind = PeerMessage::Kind::reply, .transaction = request.transaction, .groups = request.groups};
    } else {
      const PeerGroupName group{script_.pick({kDefaultPKey, PKey{0x8001}}), Rate{3}, Mtu{4}};
      message = {.destination = some_address(), .source = some_address(), .groups = {group.mgid()}};
    }
    const uint8_t host = some_host(script_);
    PeerSender sender{gid_of_host(host), lid_of_host(script_.one_in(4) ? some_host(script_) : host), 7};
    // A peer's adapter fills in its LID, but the GID is whatever it wrote.
    if (script_.one_in(16)) sender.gid = {script_.number<uint64_t>(), Guid{script_.number<uint64_t>()}};
    link.receive(script_.damaged(message.encode()), sender);
  }

  void hear_sa(const std::vector<uint8_t>& message) {
    if (wires_.from_sa) wires_.from_sa(message, script_.one_in(32) ? Lid{9} : port_.sm_lid);
  }

  void change_port() {
    port_ = own_port();
    const uint8_t bits = script_.number();
    if ((bits & 1) != 0) port_.state = PortState::down;
    if ((bits & 2) != 0) port_.lid = Lid{400};
    if ((bits & 4) != 0) port_.sm_lid = Lid{401};
    if ((bits & 8) != 0) port_.gid.prefix += 1;
    if ((bits & 16) != 0) port_.pkeys = {PKey{1}};
    if ((bits & 32) != 0) port_.lmc = 1;
    if ((bits & 64) != 0) resolver_->remove_device(port_.id.device);
    resolver_->update_port(port_,
                           script_.pick({PortEvent::changed, PortEvent::reregister, PortEvent::was_down}));
  }

  void operate() {
    const uint8_t host = some_host(script_);
    switch (script_.below(6)) {
      case 0: resolver_->flush(); return;
      case 1: resolver_->flush(some_address()); return;
      case 2: return resolver_->configure(some_config());
      case 3: return resolver_->preload_hosts({{address_of_host(host, 2), gid_of_host(host)}});
      case 4:
        if (!port_.active()) return;
        return resolver_->preload_routes(port_.id,
                                         {{gid_of_host(host).guid, lid_of_host(host), 0, Mtu{4}, Rate{7}}},
                                         scheduler_.now() - 1h);
      default: return look_in();
    }
  }

  void look_in() const {
    for (const AddressConflict& conflict : resolver_->conflicts())
      require_printable(conflict.address.to_string());
    for (const EndpointView& endpoint : resolver_->endpoints()) {
      for (size_t position = 0; const auto cached = resolver_->next_cached_address(endpoint.id, position);)
        require_printable(cached->address.to_string());
      for (const Gid gid : resolver_->cached_destinations(endpoint.id)) {
        for (const CachedPath& cached : resolver_->cached_paths(endpoint.id, gid)) {
          require(cached.path.dgid == gid && cached.path.dlid.is_unicast(),
                  "a cached path leads to its port");
        }
      }
    }
  }

  void step() {
    switch (script_.below(16)) {
      case 0:
      case 1:
      case 2: return ask(some_question());
      case 3:
        // As at the start of a job, which may fetch a table.
        for (uint8_t host = script_.number(); host > 0; --host)
          ask({.destination = Address{gid_of_host(host)}});
        return;
      case 4: return ask_for_paths();
      case 5:
        if (!open_.empty()) open_.erase(open_.begin());
        return;
      case 6:
      case 7: return hear_peer();
      case 8: return scheduler_.advance(some_time(script_));
      case 9: return change_port();
      case 10: return operate();
      case 11: return hear_sa(wires_.sa.report(script_));
      default:
        if (wires_.sa.has_request()) hear_sa(wires_.sa.answer(script_));
    }
  }

  Script script_;
  Scheduler scheduler_{1};
  Log log_ = checking_log(scheduler_);
  Wires wires_;
  PortInfo port_ = own_port();
  std::unique_ptr<Resolver> resolver_;
  std::map<size_t, Ticket> open_;
  size_t asked_ = 0;
};

}  // namespace

void resolver(Bytes input) { ResolverBench{input}.run(); }

}  // namespace acmd::fuzz
