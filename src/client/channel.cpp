#include "client/channel.h"

#include <sys/socket.h>

#include <array>

#include "protocol/client_notes.h"

namespace acmd::client {
namespace {

// The transaction of the counters request that tells acmd from ibacm.
constexpr uint64_t kGreeting = 0;

void queue_message(Bytes message, std::vector<uint8_t>& output, std::map<uint64_t, acm::Opcode>& sent) {
  const auto id = acm::RequestId::of(message);
  output.insert(output.end(), message.begin(), message.end());
  sent[id.transaction] = id.opcode;
}

}  // namespace

Channel::Channel(Poller& poller, Service service)
    : poller_(poller),
      service_(std::move(service)),
      dialer_(poller.scheduler(), service_, [this](OrProblem<Fd> fd) { connected(std::move(fd)); }) {}

void Channel::ask(const Question& question, Done done) {
  const uint64_t transaction = ++last_transaction_;
  auto message = acm::encode_request(transaction, question.request);
  const auto on_expiry = [this, transaction] { expire(transaction); };
  Open& open = open_.try_emplace(transaction, poller_.scheduler(), on_expiry).first->second;
  open.message = std::move(message);
  open.beyond_ibacm = question.beyond_ibacm;
  open.done = std::move(done);
  if (!question.timeout) return;
  open.deadline = poller_.scheduler().now() + *question.timeout;
  open.timer.start(*question.timeout);
}

void Channel::flush() {
  if (!link_ && !open_.empty()) dialer_.dial();
  if (link_ && !write(*link_)) disconnect();
}

void Channel::connected(OrProblem<Fd> fd) {
  if (!fd) {
    give_up(tl::unexpected(fd.error()));
    return;
  }
  Link& link = link_.emplace(poller_, std::move(*fd), [this] {
    if (link_ && !(read(*link_) && write(*link_))) disconnect();
  });
  last_sent_ = 0;
  queue_message(acm::encode_request(kGreeting, acm::CountersRequest{}), link.output, link.sent);
  if (!write(link)) disconnect();
}

void Channel::disconnect() {
  link_.reset();
  if (!open_.empty()) dialer_.dial_later();
}

void Channel::fill_window(Link& link) {
  if (!link.revision) return;
  const bool ibacm = *link.revision == 0;
  while (link.sent.size() < (ibacm ? 1 : kWindow)) {
    const auto next = open_.upper_bound(last_sent_);
    if (next == open_.end()) return;
    last_sent_ = next->first;
    if (ibacm && !next->second.beyond_ibacm.empty()) {
      finish(last_sent_, problem(ACMD_UNSUPPORTED, "the daemon is ibacm, which does not support {}",
                                 next->second.beyond_ibacm));
      continue;
    }
    Open& open = next->second;
    std::vector<uint8_t> message = open.message;
    if (!ibacm) {
      const auto timeout = open.deadline ? std::optional{*open.deadline - Clock::now()} : std::nullopt;
      acm::RequestNotes{timeout, library_}.write_to(message);
    }
    queue_message(message, link.output, link.sent);
  }
}

bool Channel::write(Link& link) {
  fill_window(link);
  if (!link.output.empty()) {
    const ssize_t size =
        send(link.socket.get(), link.output.data(), link.output.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (size < 0 && errno != EAGAIN) return false;
    if (size > 0) link.output.erase(link.output.begin(), link.output.begin() + size);
  }
  link.socket.watch_output(!link.output.empty());
  return true;
}

bool Channel::read(Link& link) {
  std::array<uint8_t, 16384> chunk;
  for (;;) {
    const ssize_t size = recv(link.socket.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    link.input.insert(link.input.end(), chunk.begin(), chunk.begin() + size);
    if (!take_replies(link)) return false;
    if (static_cast<size_t>(size) < chunk.size()) return true;
  }
}

bool Channel::take_replies(Link& link) {
  Bytes rest = link.input;
  for (acm::Frame frame; (frame = acm::frame_reply(rest)).kind != acm::Frame::Kind::incomplete;) {
    if (frame.kind == acm::Frame::Kind::broken) {
      return give_up(problem(ACMD_BAD_REPLY, "{} does not speak ibacm's protocol", service_.name));
    }
    if (!take_reply(link, rest.first(frame.size))) return false;
    rest = rest.subspan(frame.size);
  }
  link.input.erase(link.input.begin(), link.input.end() - std::ssize(rest));
  return true;
}

bool Channel::take_reply(Link& link, Bytes message) {
  const auto id = acm::RequestId::of(message);
  const auto request = link.sent.extract(id.transaction);
  auto reply = acm::parse_reply(message);
  if (!request || request.mapped() != id.opcode || !reply) {
    return give_up(problem(ACMD_BAD_REPLY, "{} sent a reply that fits no request", service_.name));
  }
  const auto* failure = std::get_if<acm::FailureReply>(&*reply);
  if (failure != nullptr && failure->cause == acm::Cause::stopping) return false;
  if (id.transaction != kGreeting) {
    dialer_.succeeded();
    // A caller who was busy may meet the daemon's end of its time before its own timer.
    const bool time_is_up = failure != nullptr && link.revision != 0 &&
                            failure->status == acm::Status::timed_out &&
                            failure->cause == acm::Cause::unstated;
    finish(id.transaction,
           time_is_up ? tl::unexpected(Problem{ACMD_TIMED_OUT}) : OrProblem<acm::Reply>{std::move(*reply)});
    return true;
  }
  if (failure != nullptr) return give_up(*reply);
  link.revision = std::get<acm::Counters>(*reply).revision;
  return true;
}

bool Channel::give_up(const OrProblem<acm::Reply>& outcome) {
  while (!open_.empty()) finish(open_.begin()->first, outcome);
  return false;
}

void Channel::expire(uint64_t transaction) {
  finish(transaction, tl::unexpected(dialer_.time_is_up()));
  // Otherwise the next request would wait until ibacm has given up too.
  if (link_ && link_->revision == 0 && link_->sent.contains(transaction)) disconnect();
}

void Channel::finish(uint64_t transaction, OrProblem<acm::Reply> outcome) {
  const auto open = open_.extract(transaction);
  if (open_.empty()) dialer_.stop();
  if (open) open.mapped().done(std::move(outcome));
}

}  // namespace acmd::client
