// Members' MADs and the SA's answers, into one port's real group logic.
#include <array>
#include <memory>
#include <set>

#include "mcast/mad_member.h"
#include "mcast/memberships.h"
#include "tests/fuzz/targets/scripted_sa.h"
#include "tests/fuzz/targets/targets.h"

namespace acmd::fuzz {
namespace {

class MemberBench : private SaLink {
 public:
  explicit MemberBench(Bytes input) : script_(input) {
    for (Guest& guest : guests_) connect(guest);
  }

  void run() {
    while (!script_.done()) {
      step();
      scheduler_.advance(0ms);
    }
    // The SA is silent from here on. Each request in a group's queue may wait its own time for it.
    for (size_t minutes = 0; minutes < 10 + Member::kMaxPending * guests_.size() && waiting(); ++minutes) {
      scheduler_.advance(1min);
    }
    require(!waiting(), "every request is answered");
    for (Guest& guest : guests_) guest.member.reset();
    let_the_sa_recover();
    require(groups_.size() == 0, "no group outlasts its members");
    require(account_->memberships == 0 && account_->pending == 0, "members that are gone hold nothing");
  }

 private:
  struct Guest {
    std::multiset<uint64_t> open;  // Transaction IDs.
    std::unique_ptr<MadMember> member;
  };

  void send(const PortInfo&, Bytes message, Duration) override { sa_.on_request(message); }
  bool accept_reports() override { return true; }

  bool waiting() const {
    return std::ranges::any_of(guests_, [](const Guest& guest) { return !guest.open.empty(); });
  }

  void let_the_sa_recover() {
    if (!client_.port().active()) set_port(own_port());
    Script faultless{{}};
    for (int seconds = 0; seconds < 3600 && groups_.size() != 0; ++seconds) {
      scheduler_.advance(sa_.has_request() ? 0s : 1s);
      if (sa_.has_request()) client_.receive(sa_.answer(faultless), own_port().sm_lid);
    }
  }

  void connect(Guest& guest) {
    guest.member.reset();
    guest.open.clear();
    const auto receive = [&guest](Bytes mad) {
      require(mad.size() == SaMessage::kMadSize, "a member gets whole MADs");
      if (SaMethod{mad[3]} == SaMethod::report) return;
      const auto request = guest.open.find(load_be<uint64_t>(mad, 8));
      require(request != guest.open.end(), "an answer matches an open request");
      guest.open.erase(request);
    };
    guest.member = std::make_unique<MadMember>(
        account_, MemberIdentity{}, [this](const MemberRequest&) { return &groups_; }, drops_, receive);
  }

  void request(Guest& guest) {
    const MemberRecord record{
        .mgid = script_.one_in(8) ? Gid{} : Gid{0xFF15000000000000, Guid{script_.below(4)}},
        .port_gid = gid_of_host(script_.below(2)),
        .qkey = script_.below(2),
        .pkey = kDefaultPKey,
        .join_state = {static_cast<uint8_t>((1 + script_.number()) % 16)}};
    std::array<uint8_t, MemberRecord::kSize> payload{};
    record.store(payload);
    const std::vector<uint8_t> packet = script_.damaged(
        SaMessage::encode({.method = script_.one_in(3) ? SaMethod::remove : SaMethod::set,
                           .transaction = ++transactions_,
                           .attribute = SaAttribute::member_record,
                           .mask = script_.pick({member_mask::kCreate, member_mask::kMembership})},
                          payload));
    const bool is_request = packet.size() >= 16 && (packet[3] & UMAD_METHOD_RESP_MASK) == 0;
    if (is_request) guest.open.insert(load_be<uint64_t>(packet, 8));
    guest.member->receive(packet);
  }

  void change_port() {
    PortInfo port = own_port();
    if (script_.one_in(3)) port.state = PortState::down;
    if (script_.one_in(4)) port.gid.prefix += 1;
    set_port(port);
  }

  void set_port(const PortInfo& port) {
    client_.set_port(port, PortEvent::reregister);
    port.active() ? groups_.rejoin(100ms) : groups_.suspend();
  }

  void step() {
    Guest& guest = guests_[script_.below(guests_.size())];
    switch (script_.below(12)) {
      case 0:
      case 1:
      case 2:
      case 3: return request(guest);
      case 4: return connect(guest);
      case 5: return scheduler_.advance(some_time(script_));
      case 6: return change_port();
      case 7:
        for (auto mgid = groups_.next_mgid({}); mgid; mgid = groups_.next_mgid(mgid)) {
          require(!groups_.view(*mgid).empty(), "a listed group can be seen");
        }
        return;
      default:
        if (sa_.has_request()) client_.receive(sa_.answer(script_), own_port().sm_lid);
    }
  }

  Script script_;
  Scheduler scheduler_{1};
  Log log_ = checking_log(scheduler_);
  ScriptedSa sa_;
  SaClient client_{scheduler_, log_, *this,
                   own_port(), {},   {.on_recovery = [this] { groups_.on_sa_recovery(); }}};
  Memberships groups_{scheduler_, log_, client_};
  Counters<MemberDrop> drops_;
  std::shared_ptr<MemberAccount> account_ =
      std::make_shared<MemberAccount>(MemberAccount{Requester::user(1000)});
  uint64_t transactions_ = 0;
  std::array<Guest, 3> guests_;
};

}  // namespace

void members(Bytes input) { MemberBench{input}.run(); }

}  // namespace acmd::fuzz
