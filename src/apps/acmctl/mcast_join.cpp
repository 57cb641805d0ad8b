// acmctl mcast join: holds a membership until it is interrupted, or around a command.
#include <poll.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>

#include "apps/acmctl/mcast.h"
#include "apps/acmctl/output.h"
#include "apps/acmctl/questions.h"
#include "base/fd.h"
#include "base/number.h"
#include "client/acmd.h"
#include "ib/mad.h"
#include "ib/member.h"

namespace acmd {
namespace {

constexpr int kJoinTimeoutMs = 30'000;
constexpr uint32_t kDefaultGroupQKey = 0x01234567;  // That of librdmacm's UDP port space.

struct JoinFlags {
  std::string mgid;
  std::vector<std::string> command;
  bool create = false;
  std::optional<std::string> state, port_gid, pkey, qkey, mtu, rate, lifetime, sl, tclass, flow_label,
      hop_limit;
};

// The query points into `flags`.
OrStop<acmd_group_query> group_query_of(const JoinFlags& flags) {
  acmd_group_query query{};
  query.size = sizeof query;
  if (const auto mgid = Gid::parse(flags.mgid); mgid && mgid->is_multicast()) {
    mgid->store(query.mgid);
  } else if (flags.mgid != "new") {
    return stop(Exit::usage, "\"{}\" is no multicast GID: give one such as ff15::1234, or \"new\"",
                printable(flags.mgid));
  }
  if (flags.create || flags.mgid == "new") {
    query.given = ACMD_GIVEN_TO_CREATE;
    query.qkey = kDefaultGroupQKey;
    query.pkey = kDefaultPKey.value;
  }
  if (flags.state) {
    const auto state = JoinState::parse(*flags.state);
    if (!state)
      return stop(Exit::usage, "--state takes full, non-member, send-only or send-only-full, with commas");
    query.join_state = state->bits;
  }
  if (flags.port_gid) {
    const auto gid = Gid::parse(*flags.port_gid);
    if (!gid) return stop(Exit::usage, "--port-gid takes a GID, such as fe80::2:c903:0:1");
    gid->store(query.port_gid);
  }
  if (flags.pkey) {
    const auto pkey = PKey::parse(*flags.pkey);
    if (!pkey || !*pkey) return stop(Exit::usage, "--pkey takes a P_Key in hexadecimal, such as 0xffff");
    query.pkey = pkey->full().value;
  }
  query.mtu = flags.mtu ? flags.mtu->c_str() : nullptr;
  query.rate = flags.rate ? flags.rate->c_str() : nullptr;
  query.lifetime = flags.lifetime ? flags.lifetime->c_str() : nullptr;

  OrStop<void> numbers;
  const auto read = [&]<class T>(const char* flag, const auto& text, uint32_t largest, uint32_t given,
                                 T& field) {
    if (!text) return;
    const auto value = parse_number<T>(*text);
    if (!value || *value > largest)
      numbers = stop(Exit::usage, "{} takes a number from 0 to {}", flag, largest);
    field = value.value_or(0);
    query.given |= given;
  };
  read("--qkey", flags.qkey, 0xFFFFFFFF, ACMD_GIVEN_QKEY, query.qkey);
  read("--sl", flags.sl, 15, ACMD_GIVEN_SL, query.sl);
  read("--tclass", flags.tclass, 255, ACMD_GIVEN_TCLASS, query.tclass);
  read("--flow-label", flags.flow_label, 0xFFFFF, ACMD_GIVEN_FLOW_LABEL, query.flow_label);
  read("--hop-limit", flags.hop_limit, 255, ACMD_GIVEN_HOP_LIMIT, query.hop_limit);
  return numbers.map([&] { return query; });
}

// A status has several causes, and the query tells which of them are likely. Null where it adds nothing.
const char* likely_cause(const acmd_group_query& query, SaStatus status) {
  const Gid mgid = Gid::load(query.mgid);
  if (status == SaStatus::insufficient_components) return "there is no such group: --create makes it";
  if (status != SaStatus::denied) return nullptr;
  if (is_ipoib_group(mgid)) return "that group is IPoIB's: leaving it would cut off the kernel";
  if (is_resolution_group(mgid)) return "that group is reserved for address resolution";
  return "this user may not join that group: see mcast_access_group and mcast_user_pkeys in 'acmctl config'";
}

tl::unexpected<Stop> join_failure(const acmd_group_query& query, int status, const acmd_result* result) {
  if (result == nullptr) return library_stop(status);
  const char* cause = likely_cause(query, SaStatus{result->sa_status});
  return library_stop(status, cause != nullptr ? cause : result->message);
}

// Tells what happens to the membership, a line each time.
struct MembershipNews {
  void held(std::string_view event, const acmd_group& group) const {
    const std::string state = JoinState{group.join_state}.to_string();
    const Rate rate{group.rate};
    const std::string qkey = fmt::format("{:#010x}", group.qkey);
    say({{"event", event},
         {"mgid", mgid},
         {"mlid", group.mlid},
         {"pkey", PKey{group.pkey}.to_string()},
         {"qkey", qkey},
         {"mtu", group.mtu_bytes},
         {"rate_gbps", group.rate_mbps / 1000.0},
         {"sl", group.sl}},
        fmt::format("{} {} as {}: MLID {:#06x}, P_Key {}, Q_Key {}, MTU {}, rate {}, SL {}", event, mgid,
                    state, group.mlid, PKey{group.pkey}, qkey, group.mtu_bytes, rate, group.sl));
  }
  void error(std::string_view event, std::string_view message) const {
    say({{"event", event}, {"mgid", mgid}, {"message", message}},
        fmt::format("{} {}: {}", event, mgid, message));
  }
  void say(const Json& object, const std::string& text) const {
    std::fputs((json ? to_line(object) : text + "\n").c_str(), stream);
    std::fflush(stream);
  }

  std::string mgid;
  bool json;
  FILE* stream;
};

// Returns false where the membership is lost.
bool pass_on_news(acmd_client* client, const MembershipNews& news) {
  acmd_result* next = nullptr;
  while (acmd_next(client, 0, &next) == ACMD_OK) {
    const LibraryResult result{next};
    if (result->kind == ACMD_GROUP_CHANGED) news.held("rejoined", *result->group);
    if (result->kind == ACMD_GROUP_INTERRUPTED) news.error("interrupted", result->message);
    if (result->kind == ACMD_GROUP_LOST) {
      news.error("lost", result->message);
      return false;
    }
  }
  return true;
}

OrStop<pid_t> start_command(std::vector<std::string> words, const acmd_group& group,
                            const sigset_t& signal_mask) {
  ::setenv("ACMD_MGID", Gid::load(group.mgid).to_string().c_str(), 1);
  ::setenv("ACMD_MLID", fmt::format("{:#06x}", group.mlid).c_str(), 1);
  ::setenv("ACMD_PKEY", PKey{group.pkey}.to_string().c_str(), 1);
  ::setenv("ACMD_QKEY", fmt::format("{:#010x}", group.qkey).c_str(), 1);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &signal_mask);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, arguments[0], nullptr, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) return stop(Exit::failed, "cannot run {}: {}", printable(words[0]), std::strerror(error));
  return child;
}

// With a command, all are its business but those that suspend a job, which must suspend acmctl too.
sigset_t signals_to_handle(bool with_command) {
  sigset_t signals;
  if (with_command) {
    ::sigfillset(&signals);
    for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) ::sigdelset(&signals, signal);
  } else {
    ::sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) ::sigaddset(&signals, signal);
  }
  return signals;
}

void pass_on_signal(const signalfd_siginfo& signal, pid_t child) {
  const int number = static_cast<int>(signal.ssi_signo);
  // What the terminal sends, the command has got already. But a hang-up goes to the session's leader alone.
  const bool from_terminal =
      signal.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT || number == SIGWINCH ||
                                       (number == SIGHUP && ::getsid(0) != ::getpid()));
  const bool own = static_cast<pid_t>(signal.ssi_pid) == ::getpid();  // Such as SIGPIPE.
  if (!from_terminal && !own) ::kill(child, number);
}

// `child` is zero where there is no command.
Exit hold_membership(acmd_client* client, const MembershipNews& news, int signals, pid_t child) {
  bool lost = false;
  while (true) {
    lost = lost || !pass_on_news(client, news);
    if (lost && child == 0) return Exit::failed;
    std::array<pollfd, 2> watched{{{signals, POLLIN, 0}, {lost ? -1 : acmd_fd(client), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), -1);

    signalfd_siginfo signal{};
    if (::read(signals, &signal, sizeof signal) <= 0) continue;
    if (signal.ssi_signo != SIGCHLD) {
      if (child == 0) return Exit::ok;
      pass_on_signal(signal, child);
    } else if (int status = 0; child != 0 && ::waitpid(child, &status, WNOHANG) == child) {
      if (status == 0 && lost) return Exit::failed;
      return static_cast<Exit>(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
  }
}

OrStop<Exit> join_group(const JoinFlags& flags, const Globals& globals) {
  const auto query = group_query_of(flags);
  if (!query) return tl::unexpected(query.error());
  const auto client = open_library(globals);
  if (!client) return tl::unexpected(client.error());
  acmd_result* answer = nullptr;
  const int status = acmd_join(client->get(), &*query, kJoinTimeoutMs, &answer);
  const LibraryResult joined{answer};
  if (status != ACMD_OK) return join_failure(*query, status, answer);

  const sigset_t handled = signals_to_handle(!flags.command.empty());
  sigset_t before;
  std::signal(SIGCHLD, SIG_DFL);  // Where it is ignored, the command's end would go unnoticed.
  ::sigprocmask(SIG_BLOCK, &handled, &before);
  const Fd signals{::signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC)};
  if (!signals) return stop(Exit::failed, "cannot watch signals: {}", std::strerror(errno));

  // Standard output belongs to the command, where there is one.
  const MembershipNews news{Gid::load(joined->group->mgid).to_string(), globals.json,
                            flags.command.empty() ? stdout : stderr};
  news.held("joined", *joined->group);
  const auto child = flags.command.empty() ? pid_t{0} : start_command(flags.command, *joined->group, before);
  return child.map([&](pid_t pid) { return hold_membership(client->get(), news, signals.get(), pid); });
}

}  // namespace

void add_mcast_join_command(Command& mcast) {
  const auto flags = std::make_shared<JoinFlags>();
  Command join = mcast.add("join", "Hold a membership until stopped, or for a command",
                           "acmctl mcast join --create ff15::1234\n"
                           "acmctl mcast join --state send-only ff15::1234 -- ./sender");
  join.operand("MGID", flags->mgid, "The group, or \"new\" for a new one with a random name");
  join.operands("[COMMAND]", flags->command, "Runs while the membership is held");
  join.describe(
      "The states are full, non-member, send-only and send-only-full.\n"
      "A new group has P_Key 0xffff, Q_Key 0x01234567 and SL 0, unless told otherwise.\n"
      "The command gets $ACMD_MGID, $ACMD_MLID, $ACMD_PKEY and $ACMD_QKEY.");
  join.flag("--create", flags->create, "Create the group if need be");
  join.option("--state", "STATES", flags->state, "How to join (default: full)");
  join.option("--port-gid", "GID", flags->port_gid, "The local port (default: one with the P_Key)");
  join.option("--pkey", "PKEY", flags->pkey, "The group's partition");
  join.option("--qkey", "N", flags->qkey, "Its Q_Key");
  join.option("--mtu", "BYTES", flags->mtu, "Its MTU, such as 2048 or '>=2048'");
  join.option("--rate", "GBPS", flags->rate, "Its rate, such as 40 or '<=100'");
  join.option("--lifetime", "CODE", flags->lifetime, "Its packet lifetime, 4.096 us * 2^CODE");
  join.option("--sl", "N", flags->sl, "Its service level");
  join.option("--tclass", "N", flags->tclass, "Its traffic class");
  join.option("--flow-label", "N", flags->flow_label, "Its flow label");
  join.option("--hop-limit", "N", flags->hop_limit, "Its hop limit");
  join.on_run([flags](const Globals& globals) { return join_group(*flags, globals); });
}

}  // namespace acmd
