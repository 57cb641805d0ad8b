#include "keeper/keeper.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <new>

#include "base/connect.h"
#include "keeper/hand_over.h"
#include "keeper/keeper_process.h"
#include "keeper/keeper_watch.h"

namespace acmd {

Result<Keeper> Keeper::start(const std::string& run_dir) {
  void* const shared =
      ::mmap(nullptr, sizeof(KeeperNote), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return fail_errno("cannot start the keeper");
  Keeper keeper;
  keeper.note_ = new (shared) KeeperNote;
  if (keeper.note_->guard.events() < 0) return fail_errno("cannot start the keeper");
  const pid_t daemon = ::getpid();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  keeper.pid_ = fork_sharing_descriptors();
  if (keeper.pid_ < 0) return fail_errno("cannot start the keeper");
  if (keeper.pid_ == 0) run_keeper(daemon, *keeper.note_, run_dir);
  return keeper;
}

std::vector<int> Keeper::take_over(const std::string& run_dir) {
  std::vector<int> connections;
  if (const auto socket = connect_unix(run_dir + kKeeperSocket, SOCK_SEQPACKET)) {
    for (Fd& connection : take_connections(socket->get())) connections.push_back(connection.release());
  }
  // The lock is not ours yet, but the socket's name is: its last owner has just handed over to us.
  if (pid_ != 0 && !connections.empty() && open_socket(run_dir)) note_->unserved_since = TimePoint{};
  return connections;
}

void Keeper::begin_serving() {
  if (pid_ != 0) note_->unserved_since.reset();
}

Keeper::~Keeper() {
  if (!socket_.fd) return;
  if (note_->unserved_since && !was_killed()) {
    socket_.fd.release();
    socket_.path.release();
  } else {
    note_->listener = -1;
  }
}

KernelGuard* Keeper::guard() const { return pid_ != 0 ? &note_->guard : nullptr; }

Result<> Keeper::open_socket(const std::string& run_dir) {
  if (socket_.fd) return {};
  return listen_unix(run_dir + kKeeperSocket, SocketType::seqpacket, 0600)
      .map([this](ListeningSocket socket) {
        socket_ = std::move(socket);
        note_->listener = socket_.fd.get();
      });
}

Result<> Keeper::listen(EventLoop& loop, const std::string& run_dir) {
  if (pid_ == 0) return {};
  if (auto opened = open_socket(run_dir); !opened) return opened;
  const int listener = socket_.fd.get();
  // A second daemon that is started by mistake gets nothing, and goes on to find the lock taken.
  watch_ =
      loop.watch(listener, [listener](EventLoop::Ready) { ::close(::accept(listener, nullptr, nullptr)); });
  return {};
}

void Keeper::leave_for_successor(TimePoint unserved_since) {
  if (socket_.fd) note_->unserved_since = unserved_since;
}

// The first keeper is asked for by its PID, since it may not have made its process group yet. Its successors
// are in that group, and are our children by PR_SET_CHILD_SUBREAPER.
bool Keeper::was_killed() const {
  if (pid_ == 0 || ::waitpid(pid_, nullptr, WNOHANG) == 0) return false;
  for (;;) {
    if (const pid_t ended = ::waitpid(-pid_, nullptr, WNOHANG); ended <= 0) return ended < 0;
  }
}

}  // namespace acmd
