#include "server/clients/client_connection.h"

#include <variant>

#include "host/resolver.h"
#include "server/clients/client_answers.h"
#include "server/librdmacm/connections.h"

namespace acmd {

ClientConnection::Waiting::Waiting(ClientConnection& client, acm::RequestId id)
    : deadline(client.context_.loop.scheduler(), [&client, this, id] { client.give_up(place, id); }) {}

ClientConnection::ClientConnection(ClientContext& context, Connection connection, Audience audience)
    : context_(context),
      stream_(context.loop, std::move(connection), {acm::kMaxRequestSize, kMaxQueuedBytes},
              {.on_input = [this](Bytes input) { return on_input(input); },
               .on_closed = [this](Stream::End end) { on_end(end); },
               .on_input_end = [this] { on_input_end(); }}) {
  if (audience != Audience::librdmacm) return;
  desync_ = std::make_unique<DesyncDetector>(context.loop.scheduler(), stream_,
                                             context.reader_probe.works_on(stream_.fd()),
                                             [this](std::string_view sign) { on_mixed_up(sign); });
}

void ClientConnection::carry_on() {
  if (was_let_go(stream_.fd())) return let_go();
  replied(true);  // The last daemon's path may be unread.
}

void ClientConnection::let_go() {
  if (std::exchange(let_go_, true)) return;
  // A later write would fail, and so close the connection.
  context_.loop.outbox().send_all();
  acmd::let_go(stream_.fd());
  if (desync_) desync_->stop();
  drop_pending();
}

bool ClientConnection::leave_open(bool to_be_served) {
  if (stream_.over() || hung_up(stream_.fd())) return false;
  const auto& [input, output] = stream_.backlog();
  if (!to_be_served || finishing_ || !input.empty() || !output.empty() || !pending_.empty()) let_go();
  return ::dup(stream_.fd()) >= 0 && !let_go_;
}

size_t ClientConnection::on_input(Bytes input) {
  if (let_go_) return input.size();
  const acm::Frame frame = acm::frame_request(input);
  if (frame.kind != acm::Frame::Kind::message) {
    if (frame.kind == acm::Frame::Kind::broken) on_unframed();
    return 0;
  }

  context_.stats.counts.add(ClientCount::requests);
  if (desync_ && !desync_->may_serve(!pending_.empty() || input.size() > frame.size)) return input.size();
  serve(input.first(frame.size));
  return frame.size;
}

void ClientConnection::on_unframed() {
  context_.stats.drops.add(ClientDrop::unframed);
  context_.log.warning(Topic::failure, "closing a connection of {}: it does not speak the client protocol",
                       stream_.peer());
  stream_.pause();
  finish_when_answered();
}

void ClientConnection::on_malformed(Bytes message, acm::Status status) {
  context_.stats.drops.add(ClientDrop::malformed);
  context_.resolver.count_bad_request();
  context_.log.verbose(Topic::failure, "a request of {} is malformed", stream_.peer());
  refuse(acm::RequestId::of(message), status);
}

void ClientConnection::serve(acm::RequestId id, const acm::ResolveRequest& request,
                             const acm::RequestNotes& notes) {
  if (stream_.over_limit()) return refuse_as_surplus(id);
  Question question = question_for(request, user());
  question.pid = stream_.peer().pid;
  question.asker = of_librdmacm() ? Asker::librdmacm : notes.from_library ? Asker::libacmd : Asker::tool;
  question.unhinted = of_librdmacm() && !request.hinted;
  if (of_librdmacm() && context_.declines(question)) return refuse(id, acm::Status::no_data);
  const bool name_source = !request.source && !request.by_path;
  const auto known = context_.resolver.answer_now(question);
  if (known && !must_be_awaited(*known)) return reply(id, *known, name_source);
  if (refused_as_unread(id) || (!known && refused_as_too_many(id))) return;
  const auto pending = wait_for_answer(id, notes);
  const auto answered = [this, id, name_source, pending](const Answer& answer) {
    reply_if_awaited(pending, id, answer, name_source);
  };
  if (known) return answered(*known);
  pending->ticket = context_.resolver.resolve(question, answered);
}

// librdmacm would take an unread path for the answer to its next question. An unread refusal only sends
// that question to the kernel.
bool ClientConnection::must_be_awaited(const Answer& answer) const { return of_librdmacm() && answer.ok(); }

void ClientConnection::reply_if_awaited(Pending pending, acm::RequestId id, const Answer& answer,
                                        bool name_source) {
  const auto send = [this, pending, id, answer, name_source] {
    if (!may_reply_late()) return;
    reply(id, answer, name_source);
    settle(pending);
  };
  Ticket call = must_be_awaited(answer) ? context_.reader_probe.call(stream_.fd(), send) : Ticket{};
  if (!call) return send();
  pending->ticket = std::move(call);
}

void ClientConnection::serve(Bytes message) {
  auto request = acm::parse_request(message);
  if (!request) return on_malformed(message, request.error());
  const auto id = acm::RequestId::of(message);
  if (const auto* const resolve = std::get_if<acm::ResolveRequest>(&*request)) {
    serve(id, *resolve, acm::RequestNotes::of(message));
  } else if (auto* const multipath = std::get_if<acm::MultipathRequest>(&*request)) {
    serve(id, *multipath, acm::RequestNotes::of(message));
  } else if (const auto* const counters = std::get_if<acm::CountersRequest>(&*request)) {
    serve(id, *counters);
  } else {
    serve(id, std::get<acm::EndpointRequest>(*request));
  }
}

void ClientConnection::serve(acm::RequestId id, acm::MultipathRequest& request,
                             const acm::RequestNotes& notes) {
  if (stream_.over_limit()) return refuse_as_surplus(id);
  if (refused_as_unread(id) || refused_as_too_many(id)) return;
  const auto pending = wait_for_answer(id, notes);
  pending->ticket = context_.resolver.find_paths(question_for(std::move(request), user()),
                                                 [this, id, pending](const MultipathAnswer& answer) {
                                                   stream_.write(encode_answer(id.transaction, answer));
                                                   settle(pending);
                                                 });
}

// Answered past the limit too: this is how libacmd greets the daemon.
void ClientConnection::serve(acm::RequestId id, const acm::CountersRequest& request) {
  const auto counters = read_counters(context_.resolver, request);
  if (!counters) return refuse(id, acm::Status::source_address);
  acm::ReplyBuffer buffer;
  stream_.write(acm::write_reply(buffer, id.transaction, *counters));
}

void ClientConnection::serve(acm::RequestId id, const acm::EndpointRequest& request) {
  if (stream_.over_limit()) return refuse_as_surplus(id);
  const auto endpoint = describe_endpoint(context_.resolver, request);
  if (!endpoint) return refuse(id, acm::Status::invalid);
  stream_.write(acm::encode_reply(id.transaction, *endpoint));
}

void ClientConnection::refuse_as_surplus(acm::RequestId id) {
  context_.stats.drops.add(ClientDrop::too_many_connections);
  context_.log.warning(Topic::failure, "refused a request of {}, who has too many connections",
                       stream_.peer());
  refuse(id, acm::Status::no_memory);
}

bool ClientConnection::refused_as_unread(acm::RequestId id) {
  if (stream_.queued_by_user() <= kMaxUnreadPerUser) return false;
  context_.stats.drops.add(ClientDrop::too_much_unread);
  context_.log.warning(Topic::failure, "refused a request of {}, who leaves too many replies unread",
                       stream_.peer());
  refuse(id, acm::Status::no_memory);
  return true;
}

bool ClientConnection::refused_as_too_many(acm::RequestId id) {
  if (context_.resolver.has_room_for(user())) return false;
  context_.stats.drops.add(ClientDrop::too_many_pending);
  context_.log.warning(Topic::failure, "refused a request of {}, who has too many waiting", stream_.peer());
  refuse(id, acm::Status::no_memory);
  return true;
}

void ClientConnection::reply(acm::RequestId id, const Answer& answer, bool name_source) {
  acm::ReplyBuffer buffer;
  stream_.write(write_answer(buffer, id.transaction, answer, name_source));
  replied(answer.ok());
}

void ClientConnection::refuse(acm::RequestId id, acm::Status status) {
  acm::ReplyBuffer buffer;
  stream_.write(acm::write_failure(buffer, id, status));
  replied(false);
}

void ClientConnection::replied(bool with_path) {
  if (desync_) desync_->replied(with_path);
}

bool ClientConnection::may_reply_late() { return !desync_ || desync_->may_reply_late(); }

void ClientConnection::on_mixed_up(std::string_view sign) {
  context_.stats.drops.add(ClientDrop::mixed_up);
  context_.log.info(Topic::failure, "librdmacm of {} goes through the kernel from now on: {}", stream_.peer(),
                    sign);
  let_go();
}

ClientConnection::Pending ClientConnection::wait_for_answer(acm::RequestId id,
                                                            const acm::RequestNotes& notes) {
  const auto pending = pending_.emplace(pending_.end(), *this, id);
  pending->place = pending;
  ++context_.pending;
  if (desync_) desync_->keep_waiting();
  if (const auto timeout = of_librdmacm() ? kLibrdmacmTimeout : notes.timeout)
    pending->deadline.start(*timeout);
  return pending;
}

void ClientConnection::give_up(Pending pending, acm::RequestId id) {
  context_.stats.drops.add(ClientDrop::too_slow);
  if (!may_reply_late()) return;
  refuse(id, acm::Status::timed_out);
  settle(pending);
}

void ClientConnection::drop_pending() {
  if (const size_t count = std::exchange(pending_, {}).size()) end_pending(count);
}

void ClientConnection::end_pending(size_t count) {
  context_.pending -= count;
  if (context_.pending == 0 && context_.on_none_pending) std::exchange(context_.on_none_pending, nullptr)();
}

void ClientConnection::settle(Pending pending) {
  pending_.erase(pending);
  if (finishing_) finish_when_answered();
  end_pending(1);
}

// A tool may have closed only its sending half, and TCP does not tell which it was.
void ClientConnection::on_input_end() {
  if (of_librdmacm() || hung_up(stream_.fd())) drop_pending();
  finish_when_answered();
}

void ClientConnection::finish_when_answered() {
  finishing_ = true;
  if (pending_.empty()) stream_.finish();
}

void ClientConnection::on_end(Stream::End end) {
  if (end == Stream::End::broken) context_.stats.drops.add(ClientDrop::vanished);
  drop_pending();
  std::exchange(closed_, nullptr)();
}

}  // namespace acmd
