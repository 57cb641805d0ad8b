// libacmd against a daemon that the test plays by hand, in the same thread.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <filesystem>
#include <thread>

#include "client/acmd.h"
#include "client/channel.h"
#include "client/membership.h"
#include "protocol/client_notes.h"

namespace acmd {
namespace {

using Outcome = std::unique_ptr<acmd_result, decltype(&acmd_result_free)>;
constexpr int kTimeout = 60'000;
constexpr Gid kGroup{0xFF15ULL << 48, Guid{0x77}};

class Library : public testing::Test {
 public:
  struct Asked {
    uint64_t transaction = 0;
    acm::Request request;
    acm::RequestNotes notes;
  };

  Library() {
    run_dir_ = testing::TempDir() + "acmd-XXXXXX";
    std::filesystem::create_directory(std::string{mkdtemp(run_dir_.data())} + "/acmd");
    acmd_open(run_dir_.c_str(), &client_);
  }
  ~Library() override {
    acmd_close(client_);
    std::filesystem::remove_all(run_dir_);
  }

  Fd listen_at(const std::string& name, int type) {
    sockaddr_un address{.sun_family = AF_UNIX};
    (run_dir_ + name).copy(address.sun_path, sizeof address.sun_path - 1);
    unlink(address.sun_path);
    Fd fd{socket(AF_UNIX, type, 0)};
    EXPECT_EQ(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    EXPECT_EQ(listen(fd.get(), 8), 0);
    return fd;
  }
  void start_daemon() { listener_ = listen_at("/ibacm-unix.sock", SOCK_STREAM); }
  void start_group_daemon() { listener_ = listen_at("/acmd/mcast.sock", SOCK_SEQPACKET); }
  void stop_daemon() {
    listener_ = {};
    peer_ = {};
  }

  // Runs the library only when its descriptor asks for that, until `fd` is readable or there is a result.
  void run_until_readable(int fd) {
    while (fd >= 0 || results_.empty()) {
      std::array<pollfd, 2> fds{{{fd, POLLIN}, {acmd_fd(client_), POLLIN}}};
      if (poll(fds.data(), fds.size(), kTimeout) <= 0) throw std::runtime_error("nothing happens");
      if (fds[0].revents != 0) return;
      drain();
    }
  }
  void drain() {
    for (acmd_result* result = nullptr; acmd_next(client_, 0, &result) == ACMD_OK;) {
      results_.emplace_back(result, acmd_result_free);
    }
  }
  Outcome next() {
    run_until_readable(-1);
    Outcome result = std::move(results_.front());
    results_.erase(results_.begin());
    return result;
  }
  bool nothing_is_sent() {
    drain();
    pollfd fd{peer_.get(), POLLIN};
    return poll(&fd, 1, 0) == 0;
  }

  void accept_peer() {
    run_until_readable(listener_.get());
    peer_ = Fd{accept(listener_.get(), nullptr, nullptr)};
  }
  void reply(Bytes bytes) {
    ASSERT_EQ(send(peer_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  Asked receive() {
    std::vector<uint8_t> message;
    while (acm::frame_request(message).kind != acm::Frame::Kind::message) {
      run_until_readable(peer_.get());
      std::array<uint8_t, 8> piece{};
      const ssize_t size = recv(peer_.get(), piece.data(), piece.size(), 0);
      if (size <= 0) throw std::runtime_error("the library has hung up");
      message.insert(message.end(), piece.begin(), piece.begin() + size);
    }
    return {acm::RequestId::of(message).transaction, acm::parse_request(message).value(),
            acm::RequestNotes::of(message)};
  }
  void greet(uint8_t revision = acm::kRevision) {
    accept_peer();
    reply(acm::write_reply(buffer_, receive().transaction, acm::Counters{.revision = revision}));
  }
  // With a path to the LID that was asked for, or else to LID 0.
  void answer(const Asked& asked) {
    const Address& to = std::get<acm::ResolveRequest>(asked.request).destination;
    const PathRecord path{.dlid = to.type() == Address::Type::lid ? to.lid() : Lid{},
                          .mtu = Selected<Mtu>::exactly({4}),
                          .rate = Selected<Rate>::exactly({3})};
    reply(acm::write_reply(buffer_, asked.transaction, acm::ResolveReply{path, {}, Rate{4}}));
  }
  void ask(const char* destination, const acmd_path_query* query = nullptr, int timeout = ACMD_FOREVER) {
    ASSERT_EQ(acmd_resolve_start(client_, nullptr, destination, query, timeout, this), ACMD_OK);
  }

  client::Join receive_join() {
    accept_peer();
    run_until_readable(peer_.get());
    std::array<uint8_t, SaMessage::kMadSize> packet{};
    EXPECT_EQ(recv(peer_.get(), packet.data(), packet.size(), 0), std::ssize(packet));
    const SaMessage message = SaMessage::parse(packet).value_or(SaMessage{.payload = packet});
    return {MemberRecord::load(message.payload), message.header.mask};
  }
  void tell(SaMethod method, SaStatus status, uint16_t mlid, JoinState state = kFullMember) {
    std::array<uint8_t, MemberRecord::kSize> payload{};
    MemberRecord{.mgid = kGroup, .qkey = 5, .mlid = {mlid}, .join_state = state}.store(payload);
    reply(SaMessage::encode({.method = method, .status = status, .attribute = SaAttribute::member_record},
                            payload));
  }
  void grant(uint16_t mlid, JoinState state = kFullMember) {
    tell(response_to(SaMethod::set), SaStatus::ok, mlid, state);
  }
  void refuse(SaStatus status) { tell(response_to(SaMethod::set), status, 0); }
  void start_join(int timeout = ACMD_FOREVER) {
    const acmd_group_query query{
        .size = sizeof query, .given = ACMD_GIVEN_TO_CREATE, .qkey = 5, .pkey = 0xFFFF};
    ASSERT_EQ(acmd_join_start(client_, &query, timeout, this), ACMD_OK);
  }
  acmd_membership* join(JoinState state = kFullMember) {
    start_group_daemon();
    start_join();
    receive_join();
    grant(0xC001, state);
    return next()->membership;
  }
  bool peer_has_hung_up() {
    char byte = 0;
    return recv(peer_.get(), &byte, 1, MSG_DONTWAIT) == 0;
  }

  std::string run_dir_;
  acmd_client* client_ = nullptr;
  Fd listener_;
  Fd peer_;
  acm::ReplyBuffer buffer_{};
  std::vector<Outcome> results_;
};

TEST_F(Library, FailsAtOnceWhereNoDaemonHasEverRun) {
  ask("node2");
  const Outcome result = next();
  EXPECT_EQ(result->status, ACMD_NO_DAEMON);
  EXPECT_NE(std::string{result->message}.find(run_dir_), std::string::npos);
  start_join();
  EXPECT_EQ(next()->status, ACMD_NO_DAEMON);
}

TEST_F(Library, MatchesRepliesThatComeSplitAndOutOfOrder) {
  start_daemon();
  ask("lid:1");
  ask("lid:2");
  greet();
  const Asked first = receive();
  answer(receive());
  const Outcome second = next();
  EXPECT_STREQ(second->address, "lid:2");
  EXPECT_EQ(second->context, this);
  EXPECT_EQ(second->paths[0]->dlid, 2);
  EXPECT_EQ(second->paths[0]->mtu_bytes, 2048U);
  EXPECT_EQ(second->paths[0]->rate_mbps, 10'000U);
  EXPECT_EQ(second->paths[0]->inter_packet_delay, 2);
  for (const uint8_t byte : acm::write_failure(buffer_, {acm::Opcode::resolve, first.transaction},
                                               acm::Status::source_address, acm::Cause::port_down)) {
    reply({&byte, 1});
    drain();
  }
  EXPECT_EQ(next()->status, ACMD_PORT_DOWN);
}

TEST_F(Library, TellsAcmdHowLongItWaits) {
  start_daemon();
  ask("node2", nullptr, 300'000);
  ask("node3");
  greet();
  const Asked timed = receive();
  EXPECT_TRUE(timed.notes.from_library);
  EXPECT_GT(timed.notes.timeout, 200s);
  EXPECT_LE(timed.notes.timeout, 301s);
  EXPECT_FALSE(receive().notes.timeout);
  reply(acm::write_failure(buffer_, {acm::Opcode::resolve, timed.transaction}, acm::Status::timed_out));
  EXPECT_EQ(next()->status, ACMD_TIMED_OUT);
}

TEST_F(Library, TellsIbacmNothingOfItsOwn) {
  start_daemon();
  ask("10.0.0.2", nullptr, 300'000);
  greet(0);
  const Asked asked = receive();
  EXPECT_FALSE(asked.notes.from_library || asked.notes.timeout);
}

TEST_F(Library, KeepsToItsWindow) {
  start_daemon();
  for (size_t i = 0; i <= client::Channel::kWindow; ++i) ask("node2");
  greet();
  Asked last;
  for (size_t i = 0; i < client::Channel::kWindow; ++i) last = receive();
  EXPECT_TRUE(nothing_is_sent());
  answer(last);
  EXPECT_EQ(receive().transaction, last.transaction + 1);
}

TEST_F(Library, AsksIbacmOneThingAtATimeAndOnlyWhatItCanAnswer) {
  start_daemon();
  const acmd_path_query query{.size = sizeof query, .given = ACMD_GIVEN_SL};
  const char* destination = "node2";
  ask("lid:1", &query);
  ask("node2");
  acmd_multipath_start(client_, nullptr, 0, &destination, 1, 2, nullptr, ACMD_FOREVER, nullptr);
  ask("lid:1");
  ask("lid:2");
  greet(0);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(next()->status, ACMD_UNSUPPORTED);
  const Asked first = receive();
  EXPECT_TRUE(nothing_is_sent());
  answer(first);
  answer(receive());
  EXPECT_EQ(next()->paths[0]->dlid, 1);
  EXPECT_EQ(next()->paths[0]->dlid, 2);
}

TEST_F(Library, SendsOpenRequestsAgainAfterARestart) {
  start_daemon();
  ask("lid:1");
  greet();
  receive();
  stop_daemon();
  ask("lid:2");  // Into a broken pipe.
  ask("lid:3", nullptr, 50);
  const Outcome impatient = next();
  EXPECT_STREQ(impatient->address, "lid:3");
  EXPECT_NE(impatient->status, ACMD_OK);

  start_daemon();
  greet();
  answer(receive());
  EXPECT_EQ(next()->paths[0]->dlid, 1);
  reply(acm::write_stopping(buffer_, {acm::Opcode::resolve, receive().transaction}));
  greet();
  answer(receive());
  EXPECT_EQ(next()->paths[0]->dlid, 2);
}

TEST_F(Library, PassesOverAReplyThatComesTooLate) {
  start_daemon();
  ask("lid:1");
  greet();
  const Asked patient = receive();
  ask("lid:2", nullptr, 1);
  EXPECT_EQ(next()->status, ACMD_TIMED_OUT);
  answer(receive());
  answer(patient);
  EXPECT_EQ(next()->paths[0]->dlid, 1);
  EXPECT_TRUE(nothing_is_sent() && results_.empty());
}

TEST_F(Library, FailsItsRequestsOnAReplyThatMakesNoSense) {
  start_daemon();
  ask("lid:1");
  greet();
  reply(acm::write_reply(buffer_, receive().transaction, acm::Counters{}));
  EXPECT_EQ(next()->status, ACMD_BAD_REPLY);
  ask("lid:1");
  accept_peer();
  reply(std::to_array<uint8_t>({'H', 'T', 'T', 'P'}));
  EXPECT_EQ(next()->status, ACMD_BAD_REPLY);
}

TEST_F(Library, NamesWhatIsWrongWithItsArguments) {
  const auto fault = [&](const char* destination, const acmd_path_query* query, int status) {
    acmd_result* result = nullptr;
    EXPECT_EQ(acmd_resolve(client_, nullptr, destination, query, 0, &result), status);
    return std::string{Outcome{result, acmd_result_free} -> message};
  };
  acmd_path_query query{};
  EXPECT_EQ(fault("node2", &query, ACMD_INVALID), "the query's size is not set to its sizeof");
  query = {.size = sizeof query, .sl = 16};
  EXPECT_EQ(fault("node2", &query, ACMD_INVALID), "sl is 16, and can be at most 15");
  query = {.size = sizeof query, .mtu = "1500"};
  EXPECT_TRUE(fault("node2", &query, ACMD_INVALID).starts_with("'1500' is not an MTU"));
  query = {.size = sizeof query, .flags = 0x100};
  EXPECT_EQ(fault("node2", &query, ACMD_UNSUPPORTED), "this call does not take 0x100 in 'flags'");
  EXPECT_EQ(fault(nullptr, nullptr, ACMD_INVALID), "an address is NULL");
  EXPECT_EQ(fault("gid:\x1b", nullptr, ACMD_INVALID).find('\x1b'), std::string::npos);

  acmd_result* result = nullptr;
  EXPECT_EQ(acmd_resolve(nullptr, nullptr, "node2", nullptr, 0, &result), ACMD_INVALID);
  EXPECT_EQ(result, nullptr);
  const std::vector<const char*> many(MultipathQuery::kMaxGids, "node2");
  acmd_multipath_start(client_, many.data(), 1, many.data(), many.size(), 1, nullptr, 0, nullptr);
  acmd_multipath_start(client_, nullptr, 0, many.data(), 1, 128, nullptr, 0, nullptr);
  acmd_join_start(client_, nullptr, 0, nullptr);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(next()->status, ACMD_INVALID);
}

TEST_F(Library, TakesALongerQueryWhileItsNewFieldsAreZero) {
  struct {
    acmd_path_query known;
    uint64_t added;
  } query{{.size = sizeof query}, 0};
  ask("node2", &query.known);
  EXPECT_EQ(next()->status, ACMD_NO_DAEMON);
  query.added = 1;
  ask("node2", &query.known);
  EXPECT_EQ(next()->status, ACMD_UNSUPPORTED);
}

TEST_F(Library, WaitsForAWholeBatchAndKeepsOtherResultsForLater) {
  start_daemon();
  ask("lid:9");
  greet();
  const Asked earlier = receive();
  std::jthread daemon{[&] {
    answer(earlier);
    std::array<uint8_t, 2 * (acm::kHeaderSize + acm::kEntrySize)> both{};
    recv(peer_.get(), both.data(), both.size(), MSG_WAITALL);
    for (const Bytes one : {Bytes{both}.last(both.size() / 2), Bytes{both}.first(both.size() / 2)}) {
      answer({acm::RequestId::of(one).transaction, acm::parse_request(one).value()});
    }
  }};
  const std::array destinations{"lid:1", "lid:x", "lid:3"};
  std::array<acmd_result*, 3> results{};
  EXPECT_EQ(acmd_resolve_batch(client_, nullptr, destinations.data(), 3, nullptr, kTimeout, results.data()),
            ACMD_INVALID);
  daemon.join();
  EXPECT_EQ(results[0]->paths[0]->dlid, 1);
  EXPECT_EQ(results[1]->path_count, 0U);
  EXPECT_EQ(results[2]->paths[0]->dlid, 3);
  for (acmd_result* result : results) acmd_result_free(result);
  EXPECT_EQ(next()->paths[0]->dlid, 9);
}

TEST_F(Library, OpensEveryDescriptorCloseOnExec) {
  const auto inheritable = [] {
    int count = 0;
    for (int fd = 0; fd < 256; ++fd) count += fcntl(fd, F_GETFD) == 0 ? 1 : 0;
    return count;
  };
  start_daemon();
  const Fd groups = listen_at("/acmd/mcast.sock", SOCK_SEQPACKET);
  const int before = inheritable();
  acmd_close(client_);
  acmd_open(run_dir_.c_str(), &client_);
  ask("node2");
  start_join();
  EXPECT_EQ(inheritable(), before);
  EXPECT_EQ(fcntl(acmd_fd(client_), F_GETFD), FD_CLOEXEC);
}

TEST_F(Library, TellsOfANewMlidAndLeavesByHangingUp) {
  acmd_membership* membership = join();
  tell(SaMethod::report, SaStatus::ok, 0xC002);
  const Outcome news = next();
  EXPECT_EQ(news->kind, ACMD_GROUP_CHANGED);
  EXPECT_EQ(news->membership, membership);
  EXPECT_EQ(news->context, this);
  EXPECT_EQ(news->group->mlid, 0xC002);
  acmd_leave(membership);
  EXPECT_TRUE(peer_has_hung_up());
}

TEST_F(Library, JoinsTheSameGroupAgainAfterARestart) {
  join();
  stop_daemon();
  EXPECT_EQ(next()->kind, ACMD_GROUP_INTERRUPTED);
  start_group_daemon();
  receive_join();
  refuse(SaStatus::busy);
  const client::Join again = receive_join();
  EXPECT_TRUE(again.record.mgid == kGroup);  // The first join had a name of the library's choice.
  EXPECT_EQ(again.record.qkey, 5U);
  EXPECT_EQ(again.mask & member_mask::kCreate, member_mask::kCreate);
  grant(0xC009);
  const Outcome back = next();
  EXPECT_EQ(back->kind, ACMD_GROUP_CHANGED);
  EXPECT_EQ(back->group->mlid, 0xC009);
}

TEST_F(Library, CallsALossFinalOnceTheRejoinIsRefused) {
  acmd_membership* membership = join();
  tell(SaMethod::report, SaStatus::ok, 0xC001, JoinState{});
  EXPECT_EQ(next()->kind, ACMD_GROUP_INTERRUPTED);
  receive_join();
  refuse(SaStatus::request_invalid);
  const Outcome lost = next();
  EXPECT_EQ(lost->kind, ACMD_GROUP_LOST);
  EXPECT_EQ(lost->sa_status, 0x0200);
  EXPECT_EQ(lost->membership, membership);
}

TEST_F(Library, LetsANonMemberWaitForItsGroupToReturn) {
  join(kNonMember);
  peer_ = {};
  EXPECT_EQ(next()->kind, ACMD_GROUP_INTERRUPTED);
  receive_join();
  refuse(SaStatus::request_invalid);
  receive_join();
  grant(0xC001, kNonMember);
  EXPECT_EQ(next()->kind, ACMD_GROUP_CHANGED);
}

TEST_F(Library, UndoesAJoinThatTimesOut) {
  start_group_daemon();
  start_join(1);
  const Outcome result = next();
  EXPECT_EQ(result->status, ACMD_TIMED_OUT);
  EXPECT_EQ(result->membership, nullptr);
  receive_join();
  EXPECT_TRUE(peer_has_hung_up());
}

TEST_F(Library, NamesEachNewGroupItselfAndRepeatsItsJoinUnderThatName) {
  start_group_daemon();
  start_join();
  const Gid name = receive_join().record.mgid;
  EXPECT_EQ(name.prefix >> 48, 0xFF15U);
  refuse(SaStatus::busy);
  EXPECT_TRUE(receive_join().record.mgid == name);
  grant(0xC001);
  acmd_leave(next()->membership);
  start_join();
  EXPECT_FALSE(receive_join().record.mgid == name);
}

TEST_F(Library, KeepsItsConnectionToADaemonThatHasGoneUntilItHasRejoined) {
  join();
  const Fd former = std::move(peer_);
  const auto former_is_open = [&] {
    char byte = 0;
    return recv(former.get(), &byte, 1, MSG_DONTWAIT) != 0;
  };
  shutdown(former.get(), SHUT_WR);
  EXPECT_EQ(next()->kind, ACMD_GROUP_INTERRUPTED);
  receive_join();
  refuse(SaStatus::invalid_gid);  // Its adapter is not back yet.
  receive_join();
  EXPECT_TRUE(former_is_open());
  grant(0xC001);
  EXPECT_EQ(next()->kind, ACMD_GROUP_CHANGED);
  EXPECT_FALSE(former_is_open());
}

TEST_F(Library, TakesEveryAnswerThatHasComeBeforeAnyTimeOut) {
  start_group_daemon();
  std::vector<Fd> peers;
  while (peers.size() < 100) {
    start_join(0);
    receive_join();
    grant(0xC001);
    peers.push_back(std::move(peer_));
  }
  for (size_t i = 0; i < peers.size(); ++i) ASSERT_EQ(next()->status, ACMD_OK) << i;
}

TEST_F(Library, AForkedChildCannotHarmItsParentsClient) {
  acmd_membership* membership = join();
  tell(SaMethod::report, SaStatus::ok, 0xC002);
  const pid_t child = fork();
  if (child == 0) {
    acmd_result* result = nullptr;
    const bool refused = acmd_next(client_, 0, &result) == ACMD_INVALID && acmd_fd(client_) == -1;
    acmd_leave(membership);
    acmd_close(client_);
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  ASSERT_FALSE(peer_has_hung_up());
  EXPECT_EQ(next()->kind, ACMD_GROUP_CHANGED);
}

TEST_F(Library, GivesNoNewsOfAMembershipThatWasLeft) {
  acmd_membership* membership = join();
  tell(SaMethod::report, SaStatus::ok, 0xC002);
  const Fd silent = listen_at("/ibacm-unix.sock", SOCK_STREAM);
  acmd_result* result = nullptr;
  EXPECT_EQ(acmd_resolve(client_, nullptr, "node2", nullptr, 0, &result),
            ACMD_TIMED_OUT);  // Reads the report.
  acmd_result_free(result);
  acmd_leave(membership);
  EXPECT_EQ(acmd_next(client_, 0, &result), ACMD_AGAIN);
}

}  // namespace
}  // namespace acmd
