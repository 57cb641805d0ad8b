#include "server/clients/client_service.h"

#include <limits>
#include <variant>

#include "host/resolver.h"
#include "protocol/client_notes.h"
#include "server/clients/client_answers.h"
#include "server/clients/connections.h"
#include "server/clients/desync_detector.h"

namespace acmd {

class ClientService::Client {
 public:
  Client(ClientService& service, Connection connection, Audience audience)
      : service_(service),
        stream_(service.loop_, std::move(connection), {acm::kMaxRequestSize, kMaxQueuedBytes},
                {.on_input = [this](Bytes input) { return on_input(input); },
                 .on_closed = [this](Stream::End end) { on_closed(end); },
                 .on_input_end = [this] { on_input_end(); }}) {
    if (audience != Audience::librdmacm) return;
    desync_ = std::make_unique<DesyncDetector>(service.loop_.scheduler(), stream_,
                                               [this](std::string_view sign) { on_mixed_up(sign); });
  }

  Stream& stream() { return stream_; }
  bool of_librdmacm() const { return desync_ != nullptr; }
  void set_place(std::list<Client>::iterator place) { place_ = place; }

  void carry_on() {
    if (was_let_go(stream_.fd())) return let_go();
    replied();  // The last process's reply may be unread.
  }

  void let_go() {
    if (std::exchange(let_go_, true)) return;
    // A later write would fail, and so close the connection.
    service_.loop_.outbox().send_all();
    acmd::let_go(stream_.fd());
    if (desync_) desync_->stop();
    drop_pending();
  }

  // Returns whether a successor can serve it.
  bool leave_open(bool to_be_served) {
    if (stream_.over() || hung_up(stream_.fd())) return false;
    const auto& [input, output] = stream_.backlog();
    if (!to_be_served || finishing_ || !input.empty() || !output.empty() || !pending_.empty()) let_go();
    return ::dup(stream_.fd()) >= 0 && !let_go_;
  }

 private:
  struct Waiting {
    Waiting(Client& client, acm::RequestId id)
        : deadline(client.service_.loop_.scheduler(), [&client, this, id] { client.give_up(place, id); }) {}

    std::list<Waiting>::iterator place;
    Ticket ticket;
    Timer deadline;
  };
  using Pending = std::list<Waiting>::iterator;

  Requester user() const { return stream_.peer().requester; }

  size_t on_input(Bytes input) {
    if (let_go_) return input.size();
    const acm::Frame frame = acm::frame_request(input);
    if (frame.kind != acm::Frame::Kind::message) {
      if (frame.kind == acm::Frame::Kind::broken) on_unframed();
      return 0;
    }

    service_.stats_.counts.add(ClientCount::requests);
    if (desync_ && !desync_->may_serve(!pending_.empty() || input.size() > frame.size)) return input.size();
    serve(input.first(frame.size));
    return frame.size;
  }

  void on_unframed() {
    service_.stats_.drops.add(ClientDrop::unframed);
    service_.log_.warning(Topic::failure, "closing a connection of {}: it does not speak the client protocol",
                          stream_.peer());
    stream_.pause();
    finish_when_answered();
  }

  void on_malformed(Bytes message, acm::Status status) {
    service_.stats_.drops.add(ClientDrop::malformed);
    service_.resolver_.count_bad_request();
    service_.log_.verbose(Topic::failure, "a request of {} is malformed", stream_.peer());
    refuse(acm::RequestId::of(message), status);
  }

  void serve(acm::RequestId id, const acm::ResolveRequest& request, const acm::RequestNotes& notes) {
    if (stream_.over_limit()) return refuse_as_surplus(id);
    Question question = question_for(request, user());
    question.pid = stream_.peer().pid;
    question.asker = of_librdmacm() ? Asker::librdmacm : notes.from_library ? Asker::libacmd : Asker::tool;
    question.unhinted = of_librdmacm() && !request.hinted;
    const bool name_source = !request.source && !request.by_path;
    const auto known = service_.resolver_.answer_now(question);
    if (known && !must_be_awaited(*known)) return reply(id, *known, name_source);
    if (refused_as_unread(id) || (!known && refused_as_too_many(id))) return;
    const auto pending = wait_for_answer(id, notes);
    const auto answered = [this, id, name_source, pending](const Answer& answer) {
      reply_if_awaited(pending, id, answer, name_source);
    };
    if (known) return answered(*known);
    pending->ticket = service_.resolver_.resolve(question, answered);
  }

  // librdmacm would take a path that is left lying for that of its next question. A refusal does no harm
  // there.
  bool must_be_awaited(const Answer& answer) const { return of_librdmacm() && answer.ok(); }

  void reply_if_awaited(Pending pending, acm::RequestId id, const Answer& answer, bool name_source) {
    const auto send = [this, pending, id, answer, name_source] {
      if (!may_reply_late()) return;
      reply(id, answer, name_source);
      settle(pending);
    };
    Ticket call = must_be_awaited(answer) ? service_.reader_probe_.call(stream_.fd(), send) : Ticket{};
    if (!call) return send();
    pending->ticket = std::move(call);
  }

  void serve(Bytes message) {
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

  void serve(acm::RequestId id, acm::MultipathRequest& request, const acm::RequestNotes& notes) {
    if (stream_.over_limit()) return refuse_as_surplus(id);
    if (refused_as_unread(id) || refused_as_too_many(id)) return;
    const auto pending = wait_for_answer(id, notes);
    pending->ticket = service_.resolver_.find_paths(question_for(std::move(request), user()),
                                                    [this, id, pending](const MultipathAnswer& answer) {
                                                      stream_.write(encode_answer(id.transaction, answer));
                                                      settle(pending);
                                                    });
  }

  // Answered past the limit too: this is how libacmd greets the daemon.
  void serve(acm::RequestId id, const acm::CountersRequest& request) {
    const auto counters = read_counters(service_.resolver_, request);
    if (!counters) return refuse(id, acm::Status::source_address);
    acm::ReplyBuffer buffer;
    stream_.write(acm::write_reply(buffer, id.transaction, *counters));
  }

  void serve(acm::RequestId id, const acm::EndpointRequest& request) {
    if (stream_.over_limit()) return refuse_as_surplus(id);
    const auto endpoint = describe_endpoint(service_.resolver_, request);
    if (!endpoint) return refuse(id, acm::Status::invalid);
    stream_.write(acm::encode_reply(id.transaction, *endpoint));
  }

  void refuse_as_surplus(acm::RequestId id) {
    service_.stats_.drops.add(ClientDrop::too_many_connections);
    service_.log_.warning(Topic::failure, "refused a request of {}, who has too many connections",
                          stream_.peer());
    refuse(id, acm::Status::no_memory);
  }

  bool refused_as_unread(acm::RequestId id) {
    if (stream_.queued_by_user() <= kMaxUnreadPerUser) return false;
    service_.stats_.drops.add(ClientDrop::too_much_unread);
    service_.log_.warning(Topic::failure, "refused a request of {}, who leaves too many replies unread",
                          stream_.peer());
    refuse(id, acm::Status::no_memory);
    return true;
  }

  bool refused_as_too_many(acm::RequestId id) {
    if (service_.resolver_.has_room_for(user())) return false;
    service_.stats_.drops.add(ClientDrop::too_many_pending);
    service_.log_.warning(Topic::failure, "refused a request of {}, who has too many waiting",
                          stream_.peer());
    refuse(id, acm::Status::no_memory);
    return true;
  }

  void reply(acm::RequestId id, const Answer& answer, bool name_source) {
    acm::ReplyBuffer buffer;
    stream_.write(write_answer(buffer, id.transaction, answer, name_source));
    replied();
  }

  void refuse(acm::RequestId id, acm::Status status) {
    acm::ReplyBuffer buffer;
    stream_.write(acm::write_failure(buffer, id, status));
    replied();
  }

  void replied() {
    if (desync_) desync_->replied();
  }

  bool may_reply_late() { return !desync_ || desync_->may_reply_late(); }

  void on_mixed_up(std::string_view sign) {
    service_.stats_.drops.add(ClientDrop::mixed_up);
    service_.log_.info(Topic::failure, "librdmacm of {} goes through the kernel from now on: {}",
                       stream_.peer(), sign);
    let_go();
  }

  Pending wait_for_answer(acm::RequestId id, const acm::RequestNotes& notes) {
    const auto pending = pending_.emplace(pending_.end(), *this, id);
    pending->place = pending;
    ++service_.pending_;
    if (desync_) desync_->keep_waiting();
    if (const auto timeout = of_librdmacm() ? kLibrdmacmTimeout : notes.timeout)
      pending->deadline.start(*timeout);
    return pending;
  }

  void give_up(Pending pending, acm::RequestId id) {
    service_.stats_.drops.add(ClientDrop::too_slow);
    if (!may_reply_late()) return;
    refuse(id, acm::Status::timed_out);
    settle(pending);
  }

  void drop_pending() {
    if (const size_t count = std::exchange(pending_, {}).size()) service_.end_pending(count);
  }

  void settle(Pending pending) {
    pending_.erase(pending);
    if (finishing_) finish_when_answered();
    service_.end_pending(1);
  }

  // A tool may have closed only its sending half, and TCP does not tell which it was.
  void on_input_end() {
    if (of_librdmacm() || hung_up(stream_.fd())) drop_pending();
    finish_when_answered();
  }

  void finish_when_answered() {
    finishing_ = true;
    if (pending_.empty()) stream_.finish();
  }

  void on_closed(Stream::End end) {
    if (end == Stream::End::broken) service_.stats_.drops.add(ClientDrop::vanished);
    drop_pending();
    service_.clients_.erase(place_);
  }

  ClientService& service_;
  std::list<Client>::iterator place_;
  bool finishing_ = false;
  bool let_go_ = false;
  Stream stream_;
  std::unique_ptr<DesyncDetector> desync_;  // Only for librdmacm.
  std::list<Waiting> pending_;
};

ClientService::ClientService(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver)
    : loop_(loop), log_(log), quota_(quota), resolver_(resolver) {}

ClientService::~ClientService() { leave_open(false); }

ClientService::Entrance::Entrance(ClientService& service, ListeningSocket socket, Audience whose)
    : audience(whose),
      listener(service.loop_, service.log_, service.quota_, std::move(socket),
               [&service, whose](Connection connection) {
                 service.stats_.counts.add(ClientCount::connections);
                 service.add(std::move(connection), whose);
               }) {}

void ClientService::listen(ListeningSocket socket, Audience audience) {
  entrances_.emplace_back(*this, std::move(socket), audience);
}

void ClientService::adopt(Fd fd) {
  stats_.counts.add(ClientCount::inherited_connections);
  const Peer peer = Peer::of(fd.get());
  const Audience audience = open_to_librdmacm(fd.get()) ? Audience::librdmacm : Audience::tools;
  add({std::move(fd), peer, quota_.readmit(peer.requester)}, audience).carry_on();
}

void ClientService::serve_librdmacm(bool serve) {
  if (serve && !serves_librdmacm_ && !reader_probe_.works()) {
    log_.warning(Topic::daemon,
                 "this kernel does not show whether a program on librdmacm's socket still waits: after a "
                 "signal, it may take one question's path for the next");
  }
  serves_librdmacm_ = serve;
  if (serve) return;
  close_entrances(Audience::librdmacm);
  for (Client& client : clients_) {
    if (client.of_librdmacm()) client.let_go();
  }
}

void ClientService::close_entrances(Audience audience) {
  for (Entrance& entrance : entrances_) {
    if (entrance.audience != audience) continue;
    bar_newcomers(entrance.listener.fd(), ::getpid());
    entrance.listener.accept_up_to(std::numeric_limits<uint16_t>::max());
  }
  entrances_.remove_if([&](const Entrance& entrance) { return entrance.audience == audience; });
}

void ClientService::wind_down(std::function<void()> answered) {
  close_entrances(Audience::librdmacm);
  close_entrances(Audience::tools);
  for (Client& client : clients_) client.stream().pause();
  if (pending() == 0) return answered();
  answered_ = std::move(answered);
}

size_t ClientService::leave_open(bool tools_too) {
  answered_ = nullptr;
  close_entrances(Audience::librdmacm);
  size_t good = 0;
  // One at a time, since each takes a second descriptor for a moment.
  for (; !clients_.empty(); clients_.pop_front()) {
    if (Client& client = clients_.front(); client.leave_open(tools_too || client.of_librdmacm())) ++good;
  }
  return good;
}

ClientService::Client& ClientService::add(Connection connection, Audience audience) {
  const auto place = clients_.emplace(clients_.end(), *this, std::move(connection), audience);
  place->set_place(place);
  if (place->of_librdmacm() && !serves_librdmacm_) place->let_go();
  return *place;
}

void ClientService::end_pending(size_t count) {
  pending_ -= count;
  if (pending() == 0 && answered_) std::exchange(answered_, nullptr)();
}

}  // namespace acmd
