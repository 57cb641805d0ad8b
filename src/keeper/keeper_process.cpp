#include "keeper/keeper_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/open_descriptors.h"
#include "io/socket.h"
#include "keeper/hand_over.h"
#include "keeper/keeper_watch.h"
#include "protocol/client.h"
#include "server/librdmacm/connections.h"
#include "server/mcast/member_connections.h"

namespace acmd {
namespace {

// Most restarts are over by then, and nobody gets a refusal.
constexpr Duration kWaitForSuccessor = 1s;

// Returns the clients' connections. It may keep a tool's too: a tool takes being let go for a close.
std::set<int> close_all_but_clients(pid_t daemon, const KeeperNote& note) {
  std::set<int> kept;
  for (const int fd : open_descriptors()) {
    if (fd == note.listener || fd == note.guard.socket()) continue;
    if (!is_listener(fd)) {
      if (open_to_librdmacm(fd) || local_path(fd).ends_with(kToolSocket) || holds_memberships(fd)) {
        kept.insert(fd);
      }
    } else if (open_to_librdmacm(fd)) {
      bar_newcomers(fd, daemon);
      ::fcntl(fd, F_SETFL, O_NONBLOCK);
      for (int waiting = 0; (waiting = ::accept(fd, nullptr, nullptr)) >= 0;) kept.insert(waiting);
    }
    if (!kept.contains(fd)) ::close(fd);
  }
  return kept;
}

// False once the client has gone.
bool refuse_request(int connection) {
  std::array<uint8_t, 16 << 10> buffer{};
  const ssize_t size = ::recv(connection, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  const Bytes input{buffer.data(), static_cast<size_t>(size)};
  const acm::Frame frame = acm::frame_request(input);
  if (frame.kind == acm::Frame::Kind::message && frame.size == input.size()) {
    acm::ReplyBuffer reply;
    const Bytes refusal = acm::write_stopping(reply, acm::RequestId::of(input));
    if (::send(connection, refusal.data(), refusal.size(), MSG_DONTWAIT | MSG_NOSIGNAL) ==
        std::ssize(refusal)) {
      return true;
    }
  }
  let_go(connection);
  return true;
}

// The successor waits for the end of this connection, which comes with the end of the process.
bool handed_over(int listener, const std::set<int>& connections) {
  Fd successor{::accept(listener, nullptr, nullptr)};
  if (!successor || !give_connections(successor.get(), std::vector(connections.begin(), connections.end()))) {
    return false;
  }
  successor.release();
  return true;
}

bool handed_over_by(TimePoint deadline, int listener, const std::set<int>& connections) {
  for (pollfd watch{listener, POLLIN, 0};;) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline - Clock::now(), Duration{}));
    if (::poll(&watch, 1, static_cast<int>(left.count())) <= 0) return false;
    if (handed_over(listener, connections)) return true;
    if (Clock::now() >= deadline) return false;
  }
}

void hold(int listener, std::set<int> connections) {
  const Fd poller{::epoll_create1(0)};
  const auto watch = [&](int fd) {
    epoll_event event{EPOLLIN, {.fd = fd}};
    ::epoll_ctl(poller.get(), EPOLL_CTL_ADD, fd, &event);
  };
  watch(listener);
  std::set<int> members;
  std::vector<int> of_members;  // They go with the last member.
  const auto drop = [&](int fd) {
    ::epoll_ctl(poller.get(), EPOLL_CTL_DEL, fd, nullptr);
    ::close(fd);
    connections.erase(fd);
    members.erase(fd);
  };
  const auto drop_if_no_member = [&] {
    if (members.empty()) std::ranges::for_each(std::exchange(of_members, {}), drop);
  };
  for (const int fd : connections) {
    if (is_member_connection(fd)) members.insert(fd);
    goes_with_last_member(fd) ? of_members.push_back(fd) : watch(fd);
  }
  drop_if_no_member();
  while (poller && !connections.empty()) {
    epoll_event event{};
    if (::epoll_wait(poller.get(), &event, 1, -1) != 1) continue;
    const int fd = event.data.fd;
    if (fd == listener) {
      if (handed_over(listener, connections)) return;
    } else if (!(members.contains(fd) ? drain_member(fd) : refuse_request(fd))) {
      drop(fd);
      drop_if_no_member();
    }
  }
}

void keep(pid_t daemon, KeeperNote& note, const std::string& run_dir) {
  note.guard.release_requests();
  const TimePoint released = Clock::now();
  const bool first = !std::exchange(note.keeping, true);
  // The listing of descriptors needs one, and the daemon may have used up all.
  if (first) ::close(STDIN_FILENO);
  const bool listening = note.listener >= 0;
  const OwnedPath socket_file = listening ? OwnedPath{run_dir + kKeeperSocket} : OwnedPath{};
  // After a crash, these files would lead librdmacm to whichever program gets the TCP port next. They are
  // still ours to remove, since the daemon's lock is among the open descriptors.
  if (first && listening && !note.unserved_since) {
    for (const char* name : {kLibrdmacmPortFile, kLibrdmacmSocket}) ::unlink((run_dir + name).c_str());
  }
  std::set<int> connections = close_all_but_clients(daemon, note);
  for (const int fd : connections) {
    if (is_member_connection(fd)) {
      announce_absence(fd);
    } else if (!note.unserved_since && !goes_with_last_member(fd)) {
      let_go(fd);
    }
  }
  // Before the hand-over, for which the next daemon waits: that one sets a time-out of its own.
  note.guard.restore_timeout(released);
  if (note.unserved_since &&
      handed_over_by(*note.unserved_since + kWaitForSuccessor, note.listener, connections)) {
    return;
  }
  hold(note.listener, std::move(connections));
}

}  // namespace

void run_keeper(pid_t daemon, KeeperNote& note, const std::string& run_dir) {
  pid_t spare = -1;
  int status = EXIT_SUCCESS;
  try {
    spare = sleep_through_life_of(daemon, note.guard);
    keep(daemon, note, run_dir);
  } catch (const std::exception&) {
    status = EXIT_FAILURE;
  }
  dismiss_spare(spare);
  std::_Exit(status);
}

}  // namespace acmd
