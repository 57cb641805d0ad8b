#include "arp/kernel/tc_filter.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "arp/announcer.h"
#include "arp/kernel/filter_layout.h"
#include "base/fd.h"
#include "fabric/owned.h"
#include "filter_object.h"

namespace acmd::arp {
namespace {

static_assert(kFilterMaxHints == kMaxHints && kFilterMaxWatched == ArpAnnouncer::kMaxAddresses);

// Early, since an earlier filter's verdict would hide packets from ours.
constexpr uint32_t kFilterPriority = 0xAC;

struct Direction {
  bpf_tc_attach_point point;
  uint32_t handle;  // By this a daemon knows the filter of one that was killed, and replaces it.
  const char* entry;
  const char* program;
};
// In the order of the table `programs`.
constexpr std::array kDirections{Direction{BPF_TC_EGRESS, 0xAC3D0001, "acmd_egress", "steer"},
                                 Direction{BPF_TC_INGRESS, 0xAC3D0002, "acmd_ingress", "overhear"}};

FilterAddress key_of(const Address& address) {
  const Ipv6Bytes bytes = as_ipv6(address);
  return load_host<FilterAddress>(bytes, 0);
}

Address address_of(const FilterAddress& key) {
  Ipv6Bytes bytes;
  store_host(bytes, 0, key);
  return from_ipv6(bytes);
}

// A field of the memory that the kernel's programs use at the same time.
template <class T>
std::atomic_ref<T> shared(T& field) {
  return std::atomic_ref<T>{field};
}

void unmap_state(FilterState* state) { ::munmap(state, sizeof *state); }

// While it lasts, libbpf's messages go to the log, and not to standard error.
class LibbpfMessages {
 public:
  explicit LibbpfMessages(Log& log) {
    log_ = &log;
    libbpf_set_print(print);
  }
  LibbpfMessages(const LibbpfMessages&) = delete;
  LibbpfMessages& operator=(const LibbpfMessages&) = delete;
  ~LibbpfMessages() { libbpf_set_print(nullptr); }

 private:
  __attribute__((format(printf, 2, 0))) static int print(libbpf_print_level level, const char* format,
                                                         va_list arguments) {
    if (level == LIBBPF_DEBUG) return 0;
    char* made = nullptr;
    if (::vasprintf(&made, format, arguments) < 0) return 0;
    const Owned<char, ::free> owned{made};
    // The verifier's report is long, and ends with the reason.
    constexpr size_t kMostShown = 500;
    const std::string_view text{made};
    log_->verbose(Topic::fabric, "{}",
                  printable(text.substr(text.size() - std::min(text.size(), kMostShown))));
    return 0;
  }

  static inline Log* log_ = nullptr;
};

class TcFilter final : public Filter {
 public:
  explicit TcFilter(int interface_index) : index_(interface_index) {}
  TcFilter(const TcFilter&) = delete;
  TcFilter& operator=(const TcFilter&) = delete;

  // The qdisc stays, since others may have added filters to it.
  ~TcFilter() override {
    for (size_t i = 0; i < attached_; ++i) {
      const bpf_tc_hook hook = hook_for(kDirections[i]);
      const bpf_tc_opts options = options_for(kDirections[i]);
      bpf_tc_detach(&hook, &options);
    }
  }

  Result<> open(EventLoop& loop) {
    // With no protocol, it receives nothing.
    socket_ = Fd{::socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (!socket_) return fail_errno("cannot open a packet socket, which needs CAP_NET_RAW and AF_PACKET");
    // A packet counts against the socket until it has left, and for IPv6 that waits for a join.
    const int room = 4 << 20;
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room);

    object_.reset(bpf_object__open_mem(kFilterObject, sizeof kFilterObject, nullptr));
    if (!object_ || bpf_object__load(object_.get()) != 0)
      return fail_errno("cannot load the BPF program, which needs Linux 5.8, CAP_BPF and CAP_NET_ADMIN");
    hints_ = map_named("hints");
    watched_ = map_named("watched");
    void* const memory =
        ::mmap(nullptr, sizeof(FilterState), PROT_READ | PROT_WRITE, MAP_SHARED, map_named(".bss"), 0);
    if (memory == MAP_FAILED) return fail_errno("cannot map the BPF program's state");
    state_.reset(static_cast<FilterState*>(memory));
    shared(state_->tell_when_full) = 1;
    events_.reset(ring_buffer__new(map_named("events"), on_event, this, nullptr));
    if (!events_) return fail_errno("cannot read the BPF program's events");
    watch_ = loop.watch(ring_buffer__epoll_fd(events_.get()),
                        [this](EventLoop::Ready) { ring_buffer__consume(events_.get()); });
    return attach();
  }

  void listen(Listener listener) override { listener_ = std::move(listener); }

  void set_mode(Mode mode) override {
    shared(state_->mode) = mode == Mode::steer     ? kModeSteer
                           : mode == Mode::observe ? kModeObserve
                                                   : kModePass;
  }

  bool send(const Packet& packet) override {
    // sockaddr_ll has room for only eight bytes of address.
    std::array<uint8_t, offsetof(sockaddr_ll, sll_addr) + LinkAddress::kSize> to{};
    store_host(to, 0,
               sockaddr_ll{.sll_family = AF_PACKET,
                           .sll_protocol = swap_be(packet.ether_type),
                           .sll_ifindex = index_,
                           .sll_halen = LinkAddress::kSize});
    store_bytes(to, offsetof(sockaddr_ll, sll_addr), packet.to.bytes);
    return ::sendto(socket_.get(), packet.body.data(), packet.body.size(), 0,
                    reinterpret_cast<const sockaddr*>(to.data()), to.size()) >= 0;
  }

  bool is_router() const override {
    std::array<char, IF_NAMESIZE> name{};
    int forwarding = 0;
    if (::if_indextoname(static_cast<unsigned>(index_), name.data()) != nullptr)
      std::ifstream{fmt::format("/proc/sys/net/ipv6/conf/{}/forwarding", name.data())} >> forwarding;
    return forwarding != 0;
  }

  void send_test(const Packet& packet) override {
    shared(state_->test) = kTestUnsent;
    set_mark(kFilterTestMark);
    send(packet);
    set_mark(0);
  }

  bool test_passed() const override { return shared(state_->test) == kTestPassed; }

  void watch(const Address& own, Duration quiet) override {
    const FilterAddress key = key_of(own);
    const int64_t until = std::chrono::nanoseconds{(Clock::now() + quiet).time_since_epoch()}.count();
    bpf_map_update_elem(watched_, &key, &until, BPF_ANY);
  }

  void unwatch(const Address& own) override {
    const FilterAddress key = key_of(own);
    bpf_map_delete_elem(watched_, &key);
  }

  bool answered(const Address& target) const override {
    const std::optional<FilterHint> hint = find(key_of(target));
    return hint && hint->use != kHintSteered;
  }

  void forget(const Address& target) override { erase(key_of(target)); }
  void want_hint() override { shared(state_->tell_of_hint) = 1; }

  std::vector<Hint> hints(size_t most) const override {
    const Table table = read_table(most);
    std::vector<Hint> found(table.keys.size());
    for (size_t i = 0; i < found.size(); ++i) {
      found[i].address = address_of(table.keys[i]);
      store_host(found[i].link.bytes, 0, table.values[i].link);
    }
    return found;
  }

  size_t hint_count() const override { return shared(state_->hints_added) + offered_ - erased_; }

  void offer(const Hint& hint) override {
    const FilterAddress key = key_of(hint.address);
    const std::optional<FilterHint> known = find(key);
    if (known && (known->origin != kFromPublisher || known->use != kHintIdle)) return;
    FilterHint value{.use = kHintIdle, .origin = kFromPublisher};
    std::memcpy(value.link, hint.link.bytes.data(), sizeof value.link);
    if (bpf_map_update_elem(hints_, &key, &value, known ? BPF_EXIST : BPF_NOEXIST) == 0 && !known) ++offered_;
  }

  void make_room() override {
    constexpr size_t kMostErased = 8192;  // It takes a few milliseconds.
    if (hint_count() > kMaxHints - kMostErased) {
      const Table table = read_table(kMaxHints);
      std::vector<std::pair<uint64_t, size_t>> by_age;
      by_age.reserve(table.keys.size());
      for (size_t i = 0; i < table.keys.size(); ++i) by_age.emplace_back(table.values[i].heard_ns, i);
      const auto kept = by_age.begin() + static_cast<ptrdiff_t>(std::min(kMostErased, by_age.size()));
      std::ranges::nth_element(by_age, kept);
      std::for_each(by_age.begin(), kept, [&](const auto& old) { erase(table.keys[old.second]); });
    }
    shared(state_->tell_when_full) = 1;
  }

  Counters<ArpCount> counts() const override {
    Counters<ArpCount> counts;
    counts.add(ArpCount::solicitation, shared(state_->solicitations));
    counts.add(ArpCount::steered, shared(state_->steered));
    counts.add(ArpCount::would_spare, shared(state_->would_spare));
    counts.add(ArpCount::would_be_wrong, shared(state_->would_be_wrong));
    return counts;
  }

 private:
  struct Table {
    std::vector<FilterAddress> keys;
    std::vector<FilterHint> values;
  };

  int map_named(const char* name) const { return bpf_object__find_map_fd_by_name(object_.get(), name); }
  int program_named(const char* name) const {
    return bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name));
  }

  // libbpf demands zeros after the last field that it knows, and so in the padding.
  template <class Options>
  static Options zeroed() {
    Options options;
    std::memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    return options;
  }

  bpf_tc_hook hook_for(const Direction& direction) const {
    auto hook = zeroed<bpf_tc_hook>();
    hook.ifindex = index_;
    hook.attach_point = direction.point;
    return hook;
  }

  static bpf_tc_opts options_for(const Direction& direction) {
    auto options = zeroed<bpf_tc_opts>();
    options.handle = direction.handle;
    options.priority = kFilterPriority;
    return options;
  }

  Result<> attach() {
    for (; attached_ < kDirections.size(); ++attached_) {
      const Direction& direction = kDirections[attached_];
      const auto slot = static_cast<uint32_t>(attached_);
      const int program = program_named(direction.program);
      if (bpf_map_update_elem(map_named("programs"), &slot, &program, BPF_ANY) != 0)
        return fail_errno("cannot link the BPF programs");
      bpf_tc_hook hook = hook_for(direction);
      if (const int error = bpf_tc_hook_create(&hook); error != 0 && error != -EEXIST)
        return fail_errno("cannot add a clsact qdisc, which needs the module sch_ingress");
      bpf_tc_opts options = options_for(direction);
      options.prog_fd = program_named(direction.entry);
      options.flags = BPF_TC_F_REPLACE;
      if (bpf_tc_attach(&hook, &options) != 0)
        return fail_errno("cannot add a tc filter, which needs the module cls_bpf and priority {}",
                          kFilterPriority);
    }
    return {};
  }

  static int on_event(void* context, void* data, size_t /*size*/) {
    const Listener& listener = static_cast<TcFilter*>(context)->listener_;
    const FilterEvent& event = *static_cast<FilterEvent*>(data);
    switch (event.kind) {
      case kEventSteered: listener.on_steered(address_of(event.source), address_of(event.target)); break;
      case kEventAsked: listener.on_asked(address_of(event.target)); break;
      case kEventHint: listener.on_hint(address_of(event.source)); break;
      default: listener.on_full();
    }
    return 0;
  }

  void set_mark(uint32_t mark) { ::setsockopt(socket_.get(), SOL_SOCKET, SO_MARK, &mark, sizeof mark); }

  std::optional<FilterHint> find(const FilterAddress& key) const {
    FilterHint hint{};
    return bpf_map_lookup_elem(hints_, &key, &hint) == 0 ? std::optional{hint} : std::nullopt;
  }

  void erase(const FilterAddress& key) { erased_ += bpf_map_delete_elem(hints_, &key) == 0 ? 1 : 0; }

  // The kernel seeds each table's hash anew.
  Table read_table(size_t most) const {
    auto count = static_cast<uint32_t>(std::min(most, hint_count() + 64));
    Table table{std::vector<FilterAddress>(count), std::vector<FilterHint>(count)};
    uint32_t next_bucket = 0;
    const int error = bpf_map_lookup_batch(hints_, nullptr, &next_bucket, table.keys.data(),
                                           table.values.data(), &count, nullptr);
    if (error != 0 && error != -ENOENT) count = 0;  // ENOENT: it has reached the end.
    table.keys.resize(count);
    table.values.resize(count);
    return table;
  }

  int index_;
  Fd socket_;
  Owned<bpf_object, bpf_object__close> object_;
  int hints_ = -1;
  int watched_ = -1;
  Owned<FilterState, unmap_state> state_;
  Owned<ring_buffer, ring_buffer__free> events_;
  EventLoop::Watch watch_;
  Listener listener_;
  size_t attached_ = 0;
  uint64_t offered_ = 0;
  uint64_t erased_ = 0;
};

}  // namespace

Result<std::unique_ptr<Filter>> attach_filter(EventLoop& loop, Log& log, int interface_index) {
  const LibbpfMessages messages{log};
  auto filter = std::make_unique<TcFilter>(interface_index);
  if (const Result<> opened = filter->open(loop); !opened) return tl::unexpected(opened.error());
  return filter;
}

}  // namespace acmd::arp
