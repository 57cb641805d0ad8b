// One connection of the client protocol: it reads requests, and answers each.
//
// librdmacm waits for an answer without a time-out, and dies of SIGPIPE once its connection is closed. So
// every request is answered, and only a stream that cannot be framed is ever closed.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "base/log.h"
#include "io/stream.h"
#include "protocol/client_notes.h"
#include "resolve/question.h"
#include "server/clients/client_counters.h"
#include "server/librdmacm/desync_detector.h"
#include "server/librdmacm/reader_probe.h"

namespace acmd {

class Resolver;

// Who comes in through a socket.
enum class Audience : uint8_t { tools, librdmacm };

// What all connections share.
struct ClientContext {
  using Filter = std::function<bool(const Question&)>;

  EventLoop& loop;
  Log& log;
  Resolver& resolver;
  ReaderProbe reader_probe{loop};
  Filter declines;  // Which of librdmacm's questions are left to the kernel.
  ClientSocketStats stats;
  size_t pending = 0;                     // Requests that wait for their answers.
  std::function<void()> on_none_pending;  // Optional, and called once.
};

class ClientConnection {
 public:
  static constexpr size_t kMaxQueuedBytes = 64 << 10;
  // Congestion stops only the connections that have output queued. Each fresh one could still take the
  // answers to all of its user's pending requests, so past this a user gets no more of those.
  static constexpr size_t kMaxUnreadPerUser = 16 << 20;
  // Then librdmacm is refused, in time for it to have waited less than two seconds.
  static constexpr Duration kLibrdmacmTimeout = 1900ms;

  ClientConnection(ClientContext& context, Connection connection, Audience audience);

  // `closed` is the last call, and may destroy this.
  void on_closed(std::function<void()> closed) { closed_ = std::move(closed); }
  bool of_librdmacm() const { return desync_ != nullptr; }

  // For a connection that an earlier daemon has served.
  void carry_on();
  void stop_reading() { stream_.pause(); }
  // Stops serving it for good, without closing it: see acmd::let_go().
  void let_go();
  // Keeps the socket open past this object's end. Returns whether the next daemon can serve it.
  bool leave_open(bool to_be_served);

 private:
  struct Waiting {
    Waiting(ClientConnection& client, acm::RequestId id);

    std::list<Waiting>::iterator place;
    Ticket ticket;
    Timer deadline;
  };
  using Pending = std::list<Waiting>::iterator;

  Requester user() const { return stream_.peer().requester; }

  size_t on_input(Bytes input);
  void on_unframed();
  void on_malformed(Bytes message, acm::Status status);

  void serve(acm::RequestId id, const acm::ResolveRequest& request, const acm::RequestNotes& notes);
  bool must_be_awaited(const Answer& answer) const;
  void reply_if_awaited(Pending pending, acm::RequestId id, const Answer& answer, bool name_source);
  void serve(Bytes message);
  void serve(acm::RequestId id, acm::MultipathRequest& request, const acm::RequestNotes& notes);
  void serve(acm::RequestId id, const acm::CountersRequest& request);
  void serve(acm::RequestId id, const acm::EndpointRequest& request);

  void refuse_as_surplus(acm::RequestId id);
  bool refused_as_unread(acm::RequestId id);
  bool refused_as_too_many(acm::RequestId id);
  void reply(acm::RequestId id, const Answer& answer, bool name_source);
  void refuse(acm::RequestId id, acm::Status status);
  void replied(bool with_path);
  bool may_reply_late();
  void on_mixed_up(std::string_view sign);

  Pending wait_for_answer(acm::RequestId id, const acm::RequestNotes& notes);
  void give_up(Pending pending, acm::RequestId id);
  void drop_pending();
  void end_pending(size_t count);
  void settle(Pending pending);
  void on_input_end();
  void finish_when_answered();
  void on_end(Stream::End end);

  ClientContext& context_;
  std::function<void()> closed_;
  bool finishing_ = false;
  bool let_go_ = false;
  Stream stream_;
  std::unique_ptr<DesyncDetector> desync_;  // Only for librdmacm.
  std::list<Waiting> pending_;
};

}  // namespace acmd
