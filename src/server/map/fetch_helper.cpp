#include "server/map/fetch_helper.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "io/helper_process.h"

namespace acmd {
namespace {

// What the daemon's thread copies before it turns to other work.
constexpr size_t kFetchSlice = 256 << 10;

}  // namespace

FetchHelper::FetchHelper(EventLoop& loop)
    : loop_(loop),
      send_timer_(loop.scheduler(), [this] { send_next(); }),
      deadline_(loop.scheduler(),
                [this] {
                  stop();
                  finish(fail("no answer within {}", human(requests_.front().timeout)));
                }),
      reap_timer_(loop.scheduler(), [this] { reap(); }) {}

void FetchHelper::set_command(std::vector<std::string> words) {
  stop();
  deadline_.stop();
  requests_.clear();
  words_ = std::move(words);
}

Result<> FetchHelper::start() {
  if (pid_ != 0) return {};
  reap();
  if (killed_.size() >= kMaxStuck)
    return fail("it hangs so hard that the processes which read it cannot be killed");
  Result<HelperProcess> helper = spawn_helper(words_);
  if (!helper) return tl::unexpected(helper.error());
  pid_ = helper->pid;
  socket_ = std::move(helper->socket);
  watch_ = loop_.watch(socket_.get(), [this](EventLoop::Ready) { receive(); });
  return {};
}

void FetchHelper::stop() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  killed_.push_back(std::exchange(pid_, 0));
  reap_timer_.start(1s);
  watch_ = {};
  socket_ = {};
  header_.reset();
  received_ = std::vector<uint8_t>{};
}

void FetchHelper::reap() {
  std::erase_if(killed_, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
}

Ticket FetchHelper::ask(map::FetchKind kind, Bytes body, Duration timeout, MapLink::Done done) {
  Request& request = requests_.emplace_back(
      Request{map::FetchHeader{kind, static_cast<uint32_t>(body.size())}.encode(), timeout});
  request.message.insert(request.message.end(), body.begin(), body.end());
  send_timer_.start_within({});
  return request.done.bind(std::move(done));
}

void FetchHelper::send_next() {
  if (deadline_.running()) return;
  std::erase_if(requests_, [](const Request& request) { return !request.done.wanted(); });
  if (requests_.empty()) return;
  if (const Result<> started = start(); !started) return finish(tl::unexpected(started.error()));
  const Request& request = requests_.front();
  // The socket is empty, so it all fits. Where the helper has gone, reading tells.
  ::send(socket_.get(), request.message.data(), request.message.size(), MSG_NOSIGNAL);
  server_silent_ = false;
  deadline_.start(request.timeout);
}

void FetchHelper::receive() {
  for (;;) {
    const size_t had = received_.size();
    const size_t wanted = header_ ? header_->length : map::FetchHeader::kSize;
    received_.resize(std::min(wanted, had + kFetchSlice));
    const ssize_t size = ::read(socket_.get(), received_.data() + had, received_.size() - had);
    received_.resize(had + static_cast<size_t>(std::max<ssize_t>(size, 0)));
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (size <= 0 || !deadline_.running()) break;
    if (received_.size() < wanted) return;
    if (!header_) {
      header_ = map::FetchHeader::load(received_);
      if (header_->length > map::kMaxVersionSize) break;
      received_.clear();
      received_.reserve(header_->length);
      if (header_->length > 0) continue;
    }
    const map::FetchKind kind = std::exchange(header_, {}).value().kind;
    std::vector<uint8_t> body = std::exchange(received_, {});
    server_silent_ = kind == map::FetchKind::server_silent;
    if (server_silent_) continue;
    if (kind == map::FetchKind::found) return finish(std::move(body));
    return finish(tl::unexpected(
        printable({reinterpret_cast<const char*>(body.data()), std::min<size_t>(body.size(), 500)})));
  }
  stop();
  if (deadline_.running()) finish(fail("acmd-fetch has ended"));
}

void FetchHelper::finish(Result<std::vector<uint8_t>> outcome) {
  deadline_.stop();
  const Request request = std::move(requests_.front());
  requests_.pop_front();
  if (!requests_.empty()) send_timer_.start_within({});
  request.done(std::move(outcome));
}

}  // namespace acmd
