// One call of Linux's ib_sa_path_rec_get(), after core/sa_query.c and core/mad.c of kernel 6.1.
#pragma once

#include <functional>
#include <optional>

#include "tests/sim/cluster/sa.h"

namespace acmd::sim {

// What cma_query_ib_route() asks for a connection to an IPv4 address. For IPv6 it names a traffic class in
// place of the QoS class.
inline PathConstraints connection_to(uint64_t service_id, uint16_t type_of_service = 0) {
  return {.service_id = service_id, .qos_class = type_of_service};
}

// What IPoIB's path_rec_start() asks, and for how long. It keeps the answer until its own port has an event.
inline constexpr PathConstraints kIpoibPath{.tclass = 0, .reversible = false};
inline constexpr Duration kIpoibTimeout = 1s;

// It must last for as long as the wire runs.
class SaQuery {
 public:
  // send_mad() gives each try a tenth of the caller's time-out, and repeats the first ten times.
  static constexpr int kRetries = 10;
  // After this, acmd refuses the request, just before the sa_local_svc_timeout_ms that it has set.
  static constexpr Duration kListenerTimeout = 11500ms;

  enum class Status : uint8_t { open, path, no_path, error, timed_out };

  // `done` is called once, perhaps from within one of the calls below.
  SaQuery(Sa& sa, Wire& wire, Port& port, Side side, const PathQuery& query, Duration timeout,
          std::function<void()> done)
      : sa_(sa),
        wire_(wire),
        port_(port),
        side_(side),
        query_(query),
        timeout_(timeout),
        done_(std::move(done)) {}

  // Where nobody listens on netlink.
  void ask_sa();
  // Where somebody does. False where the query has failed before it could be put.
  bool ask_listener();

  // The listener's replies. They count only while the kernel waits for one.
  bool waits_for_listener() const { return with_listener_; }
  void answer(const PathRecord& path);
  // A reply with no record: ib_nl_process_good_resolve_rsp() fails the query.
  void deny();
  // RDMA_NL_LS_F_ERR: ib_nl_handle_resolve_resp() asks the SA, with the caller's whole time-out.
  void refuse();

  Status status() const { return status_; }
  const PathRecord& path() const { return path_; }
  TimePoint ended() const { return ended_; }
  int tries() const { return tries_; }
  Duration longest() const { return timeout_ / kRetries * (kRetries + 1); }

 private:
  bool address_sm();
  void send();
  void receive(Bytes reply);
  void end(Status status);

  Sa& sa_;
  Wire& wire_;
  Port& port_;
  Side side_;
  PathQuery query_;
  Duration timeout_;
  std::function<void()> done_;
  Lid sm_lid_;
  bool with_listener_ = false;
  int tries_ = 0;
  Status status_ = Status::open;
  PathRecord path_;
  TimePoint ended_;
};

}  // namespace acmd::sim
