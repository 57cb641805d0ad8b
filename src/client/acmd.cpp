// The C interface: no exception gets past it.
#include "client/acmd.h"

#include <algorithm>
#include <cstdlib>

#include "client/session.h"

namespace {

using acmd::client::join_of;
using acmd::client::multipath_question;
using acmd::client::Outcome;
using acmd::client::Session;
using acmd::client::timeout_of;

bool usable(const acmd_client* client) { return client != nullptr && !client->inherited(); }

template <class Body>
int guarded(acmd_client* client, const Body& body) {
  if (!usable(client)) return ACMD_INVALID;
  int status = ACMD_OK;
  client->enter();
  try {
    status = body();
  } catch (const std::exception&) {
    status = ACMD_NO_RESOURCES;
  }
  client->exit();
  return status;
}

// Makes `count` calls through start(call_for), and waits for all their results.
template <class Start>
int wait_for(acmd_client* client, size_t count, int timeout_ms, acmd_result** results, const Start& start) {
  if (results == nullptr && count > 0) return ACMD_INVALID;
  std::fill_n(results, count, nullptr);
  return guarded(client, [&] {
    struct Slots {
      std::vector<std::unique_ptr<Outcome>> outcomes;
      size_t filled = 0;
    };
    // After an exception, the requests outlive this call.
    const auto slots = std::make_shared<Slots>();
    slots->outcomes.resize(count);
    start([&](size_t index) {
      return Session::Call{timeout_of(timeout_ms), nullptr, [slots, index](std::unique_ptr<Outcome> outcome) {
                             slots->outcomes[index] = std::move(outcome);
                             ++slots->filled;
                           }};
    });
    client->run_until([&] { return slots->filled == count; });
    int status = ACMD_OK;
    for (size_t i = 0; i < count; ++i) {
      results[i] = slots->outcomes[i].release();
      if (status == ACMD_OK) status = results[i]->status;
    }
    return status;
  });
}

// Makes one call through start(call), whose result acmd_next() will give.
template <class Start>
int start_call(acmd_client* client, int timeout_ms, void* context, const Start& start) {
  return guarded(client, [&] {
    start(Session::Call{timeout_of(timeout_ms), context, client->queue()});
    return ACMD_OK;
  });
}

}  // namespace

int acmd_open(const char* run_dir, acmd_client** client) {
  if (client == nullptr) return ACMD_INVALID;
  *client = nullptr;
  if (run_dir == nullptr) run_dir = secure_getenv("ACMD_RUN_DIR");
  try {
    *client = new acmd_client{run_dir != nullptr && *run_dir != '\0' ? run_dir : "/run"};
  } catch (const std::exception&) {
    return ACMD_NO_RESOURCES;
  }
  return ACMD_OK;
}

void acmd_close(acmd_client* client) { delete client; }

int acmd_resolve(acmd_client* client, const char* source, const char* destination,
                 const acmd_path_query* query, int timeout_ms, acmd_result** result) {
  return acmd_resolve_batch(client, source, &destination, 1, query, timeout_ms, result);
}

int acmd_resolve_batch(acmd_client* client, const char* source, const char* const* destinations, size_t count,
                       const acmd_path_query* query, int timeout_ms, acmd_result** results) {
  return wait_for(client, count, timeout_ms, results, [&](const auto& call_for) {
    client->resolve(source, {destinations, count}, query, call_for);
  });
}

int acmd_multipath(acmd_client* client, const char* const* sources, size_t source_count,
                   const char* const* destinations, size_t destination_count, unsigned max_paths,
                   const acmd_path_query* query, int timeout_ms, acmd_result** result) {
  return wait_for(client, 1, timeout_ms, result, [&](const auto& call_for) {
    client->multipath(
        multipath_question({sources, source_count}, {destinations, destination_count}, max_paths, query),
        call_for(0));
  });
}

int acmd_join(acmd_client* client, const acmd_group_query* query, int timeout_ms, acmd_result** result) {
  return wait_for(client, 1, timeout_ms, result,
                  [&](const auto& call_for) { client->join(*client, join_of(query), call_for(0)); });
}

int acmd_resolve_start(acmd_client* client, const char* source, const char* destination,
                       const acmd_path_query* query, int timeout_ms, void* context) {
  return start_call(client, timeout_ms, context, [&](const Session::Call& call) {
    client->resolve(source, {&destination, 1}, query, [&](size_t) { return call; });
  });
}

int acmd_multipath_start(acmd_client* client, const char* const* sources, size_t source_count,
                         const char* const* destinations, size_t destination_count, unsigned max_paths,
                         const acmd_path_query* query, int timeout_ms, void* context) {
  return start_call(client, timeout_ms, context, [&](const Session::Call& call) {
    client->multipath(
        multipath_question({sources, source_count}, {destinations, destination_count}, max_paths, query),
        call);
  });
}

int acmd_join_start(acmd_client* client, const acmd_group_query* query, int timeout_ms, void* context) {
  return start_call(client, timeout_ms, context,
                    [&](const Session::Call& call) { client->join(*client, join_of(query), call); });
}

void acmd_leave(acmd_membership* membership) {
  if (membership == nullptr) return;
  acmd_client* client = membership->client;
  guarded(client, [&] {
    client->leave(membership);
    return ACMD_OK;
  });
}

int acmd_fd(acmd_client* client) {
  return usable(client) ? guarded(client, [&] { return client->fd(); }) : -1;
}

int acmd_next(acmd_client* client, int timeout_ms, acmd_result** result) {
  if (result == nullptr) return ACMD_INVALID;
  *result = nullptr;
  return guarded(client, [&] {
    *result = client->next(timeout_of(timeout_ms)).release();
    return *result != nullptr ? ACMD_OK : ACMD_AGAIN;
  });
}

void acmd_result_free(acmd_result* result) { delete static_cast<Outcome*>(result); }

const char* acmd_strerror(int status) {
  switch (status) {
    case ACMD_OK: return "success";
    case ACMD_AGAIN: return "no result yet";
    case ACMD_INVALID: return "invalid argument";
    case ACMD_UNSUPPORTED: return "not supported";
    case ACMD_NO_RESOURCES: return "out of memory or descriptors";
    case ACMD_NO_DAEMON: return "no daemon is running";
    case ACMD_DENIED: return "permission denied";
    case ACMD_TIMED_OUT: return "timed out";
    case ACMD_OVER_LIMIT: return "a limit of the daemon is reached";
    case ACMD_BAD_SOURCE: return "no local endpoint fits the source or the P_Key";
    case ACMD_BAD_DESTINATION: return "no port can have that destination";
    case ACMD_PORT_DOWN: return "the local port is not ready";
    case ACMD_NO_ANSWER: return "no host answered to that address, or the SA is silent";
    case ACMD_NO_PATH: return "no such path";
    case ACMD_REFUSED: return "the request was refused";
    case ACMD_BAD_REPLY: return "the daemon's reply cannot be read";
    default: return "unknown status";
  }
}
