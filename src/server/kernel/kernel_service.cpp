#include "server/kernel/kernel_service.h"

#include <list>
#include <memory>
#include <optional>

#include "fabric/adapters.h"
#include "host/resolver.h"
#include "protocol/netlink.h"
#include "server/kernel/kernel_guard.h"
#include "server/kernel/kernel_socket.h"
#include "server/kernel/other_listeners.h"

namespace acmd {
namespace {

// The kernel sends a request for an address before it has filed it, and drops an answer that overtakes that.
constexpr Duration kAddressHeadStart = 2ms;
static_assert(KernelService::kPathDeadline < KernelGuard::kLongTimeout,
              "the refusal must reach a kernel that still waits");

bool is_routed(const PathQuery& query) {
  constexpr uint64_t kLinkLocal = 0xFE80ULL << 48;
  return query.sgid && query.dgid.prefix != query.sgid.prefix && query.dgid.prefix != kLinkLocal;
}

Question kernel_question(const kernel::PathRequest& request) {
  const PathQuery& query = request.query;
  Question question;
  question.destination = Address{query.dgid};
  if (query.sgid) {
    question.source = Address{query.sgid};
  } else {
    question.port = PortId{std::string{request.device}, request.port};
  }
  question.pkey = query.pkey;
  question.constraints = query.constraints;
  // Only IPoIB asks for a one-way path, and it keeps the LID until its next flush.
  question.lasting = !query.constraints.reversible;
  question.asker = Asker::kernel;
  question.requester = Requester::kernel();
  return question;
}

Question kernel_question(const kernel::AddressRequest& request) {
  return {.destination = request.destination,
          .interface_index = request.interface_index,
          .gid_only = true,
          .asker = Asker::kernel,
          .requester = Requester::kernel()};
}

// What a reply has to know of its request.
struct Asked {
  kernel::RequestId id;
  bool address = false;
  bool reversible = false;
};

}  // namespace

// Replies go through the loop's outbox, so that all those of one turn share a datagram.
struct KernelService::State final : Outbox::Sender {
  struct Open {
    Open(State& service, const Asked& request)
        : asked(request), timer(service.loop.scheduler(), [this, &service] {
            ahead ? service.ask(*this, *std::exchange(ahead, {})) : service.expire(*this);
          }) {}

    Asked asked;
    std::unique_ptr<Question> ahead;  // During the head start.
    std::list<Open>::iterator place;
    Ticket ticket;
    bool routed = false;
    Timer timer;  // First for the head start, then for the deadline.
  };

  State(EventLoop& event_loop, Log& daemon_log, Resolver& host, const Adapters& own_adapters,
        KernelGuard* keepers_guard, Fd inherited)
      : loop(event_loop),
        log(daemon_log),
        resolver(host),
        adapters(own_adapters),
        guard(keepers_guard),
        socket(KernelSocket::open(std::move(inherited))) {}

  // False where there was nothing to read.
  bool read_batch() {
    using enum KernelSocket::Received::Kind;
    const auto batch = socket->receive(loop.scheduler().now());
    for (const auto& [kind, datagram] : batch) {
      switch (kind) {
        case from_user: stats.drops.add(KernelDrop::wrong_sender); break;
        case too_long: stats.drops.add(KernelDrop::malformed); break;
        case overflow: note_overflow(); break;
        case from_kernel:
          for (Bytes rest = datagram; !rest.empty();) {
            std::visit([this](const auto& message) { handle(message); }, kernel::take_message(rest));
          }
      }
    }
    return !batch.empty();
  }

  void note_overflow() {
    stats.drops.add(KernelDrop::overflow);
    log.warning(Topic::failure, "missed requests of the kernel, which will ask the SA itself");
  }

  void start() {
    watch = loop.watch(socket->fd(), [this](EventLoop::Ready) { read_batch(); });
    if (guard != nullptr) guard->set_socket(socket->fd());
    send_now(kernel::encode_timeout(KernelGuard::kShortTimeout));
  }

  // A request that stayed in a socket which systemd holds would wait for the next daemon.
  void close_down() {
    closing = true;
    stop_listening_to_kernel(socket->fd());
    while (!open.empty()) refuse(close(open.front()).id, KernelCount::refused);
    while (read_batch()) {
    }
    send(kernel::encode_timeout(KernelGuard::kDefaultTimeout));
    loop.outbox().send_all();
    if (guard != nullptr) guard->set_socket(-1);
  }

  // With no keeper, the default is the most that a hang may cost. After a stall the keeper shortens the
  // time-out, at a moment that we cannot know, so it is sent with each beat.
  void lengthen_timeout() {
    lengthened = true;
    if (guard != nullptr) guard->put_off_alarm();
    send(kernel::encode_timeout(guard != nullptr ? KernelGuard::kLongTimeout : KernelGuard::kDefaultTimeout));
    heartbeat.start(KernelGuard::kHeartbeat);
  }

  // This goes before the last reply, in the same datagram, so that it moves the kernel's timer. But where
  // others were answered first, that last request may be a cancelled one.
  void shorten_timeout() {
    heartbeat.stop();
    if (!std::exchange(lengthened, false)) return;
    send(kernel::encode_timeout(KernelGuard::kShortTimeout));
    if (guard != nullptr) guard->stand_down(timer_in_doubt);
  }

  void handle(const kernel::PathRequest& request) {
    if (guard != nullptr && !lengthened) guard->on_request();
    timer_in_doubt = open_paths > 0;
    const Gid source = request.query.sgid;
    if (source && !adapters.has_port(source.guid)) return refuse(request.id, KernelCount::foreign);
    const Question question = kernel_question(request);
    const Asked asked{.id = request.id, .reversible = question.constraints.reversible};
    if (is_routed(request.query) && has_company()) return leave_to_others(asked);
    if (const auto answer = resolver.answer_now(question)) return reply(asked, *answer);
    if (Open* const entry = file(asked)) ask(*entry, question);
  }

  void handle(const kernel::AddressRequest& request) {
    if (Open* const entry = file({.id = request.id, .address = true})) {
      entry->ahead = std::make_unique<Question>(kernel_question(request));
      entry->timer.start(kAddressHeadStart);
    }
  }

  void handle(const kernel::BadRequest& request) {
    stats.drops.add(KernelDrop::malformed);
    send(kernel::encode_refusal(request.id));
  }

  void handle(const kernel::Acknowledgement& acknowledgement) {
    if (acknowledgement.error == 0) return;
    stats.drops.add(KernelDrop::send_failed);
    log.error(Topic::daemon, "the kernel rejects our messages: {}", std::strerror(acknowledgement.error));
  }

  void handle(kernel::Junk) { stats.drops.add(KernelDrop::malformed); }

  bool has_company() {
    if (loop.scheduler().now() >= next_census) {
      next_census = loop.scheduler().now() + 1s;
      company = !other_kernel_listeners(socket->fd()).empty();
    }
    return company;
  }

  // It is kept open, so that the kernel gives the other listener as long as it would without us.
  void leave_to_others(const Asked& asked) {
    if (Open* const entry = file(asked)) {
      entry->routed = timer_in_doubt = true;
      entry->timer.start(KernelGuard::kDefaultTimeout);
    }
  }

  Open* file(const Asked& asked) {
    if (closing || open.size() >= kMaxOpenRequests) {
      refuse(asked.id, KernelCount::refused);
      return nullptr;
    }
    Open& entry = open.emplace_back(*this, asked);
    entry.place = std::prev(open.end());
    if (!asked.address && open_paths++ == 0) heartbeat.start(KernelGuard::kHeartbeat);
    return &entry;
  }

  // Call it before sending the reply. The resolver's work ends with the ticket.
  Asked close(Open& entry) {
    const Asked asked = entry.asked;
    if (!asked.address && --open_paths == 0) shorten_timeout();
    open.erase(entry.place);
    return asked;
  }

  void ask(Open& entry, const Question& question) {
    entry.timer.start(entry.asked.address ? kAddressDeadline : kPathDeadline);
    entry.ticket =
        resolver.resolve(question, [this, &entry](const Answer& answer) { reply(close(entry), answer); });
  }

  void expire(Open& entry) {
    const KernelCount why = entry.routed ? KernelCount::routed : KernelCount::too_slow;
    refuse(close(entry).id, why);
  }

  void reply(const Asked& asked, const Answer& answer) {
    if (answer.failure == Failure::no_path && answer.conclusive && !asked.address) {
      stats.counts.add(KernelCount::no_path);
      return send(kernel::encode_no_path(asked.id));
    }
    // The kernel asks only for addresses behind a gateway.
    if (!answer.ok() && asked.address && has_company()) return stats.counts.add(KernelCount::routed);
    if (!answer.ok()) return refuse(asked.id, KernelCount::refused);
    stats.counts.add(KernelCount::answered);
    send(asked.address ? kernel::encode_address_reply(asked.id, answer.path.dgid)
                       : kernel::encode_path_reply(asked.id, answer.path, asked.reversible));
  }

  void refuse(kernel::RequestId id, KernelCount why) {
    stats.counts.add(why);
    send(kernel::encode_refusal(id));
  }

  void send(const kernel::Reply& reply) { loop.outbox().add(*this, reply); }

  void send_now(Bytes messages) override {
    if (!socket->send(messages)) stats.drops.add(KernelDrop::send_failed);
  }

  EventLoop& loop;
  Log& log;
  Resolver& resolver;
  const Adapters& adapters;
  KernelGuard* guard;
  KernelStats stats;
  Result<KernelSocket> socket;
  EventLoop::Watch watch;
  std::list<Open> open;
  size_t open_paths = 0;
  Timer heartbeat{loop.scheduler(), [this] { lengthen_timeout(); }};
  bool lengthened = false;  // The kernel's time-out.
  // The last path request came while another was open, or is left to another listener.
  bool timer_in_doubt = false;
  bool closing = false;
  bool company = false;
  TimePoint next_census;
};

KernelService::KernelService(EventLoop& loop, Log& log, Resolver& resolver, const Adapters& adapters,
                             KernelGuard* guard, Fd inherited)
    : state_(std::make_unique<State>(loop, log, resolver, adapters, guard, std::move(inherited))) {
  if (!listening()) {
    log.info(Topic::daemon, "not serving the kernel: {}", why_idle());
    return;
  }
  state_->start();
}

KernelService::~KernelService() {  // NOLINT(bugprone-exception-escape): no variant is left valueless.
  if (listening()) state_->close_down();
}

bool KernelService::listening() const { return state_->socket.has_value(); }

std::string KernelService::why_idle() const { return listening() ? "" : state_->socket.error(); }

std::vector<uint32_t> KernelService::other_listeners() const {
  return listening() ? other_kernel_listeners(state_->socket->fd()) : std::vector<uint32_t>{};
}

const KernelStats& KernelService::stats() const { return state_->stats; }

}  // namespace acmd
