#include "names/node_directory.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "config/words.h"
#include "ib/sa_records.h"

namespace acmd {
namespace {

// A description is commonly "HOST DEVICE".
std::string_view described_host(const NodeRecord& node) {
  return std::string_view{node.description}.substr(0, node.description.find(' '));
}

// The host, and the same without its domain. Either may be empty.
std::array<Address, 2> described_names(const NodeRecord& node) {
  const std::string_view host = described_host(node);
  const size_t dot = host.find('.');
  return {Address::from_name(host).value_or(Address{}),
          dot == std::string_view::npos ? Address{}
                                        : Address::from_name(host.substr(0, dot)).value_or(Address{})};
}

// Picks among the ports that go by one name. Zero where they belong to several hosts, which shows in their
// domains, or in two adapters with the same description.
Guid port_of_host(std::vector<const NodeRecord*>& nodes, const PortId& ours) {
  std::ranges::sort(nodes, {},
                    [](const NodeRecord* node) { return std::tie(node->description, node->port_number); });
  const auto strangers = [](const NodeRecord* one, const NodeRecord* other) {
    return !same_word(described_host(*one), described_host(*other)) ||
           (one->description == other->description && one->node_guid != other->node_guid);
  };
  if (std::ranges::adjacent_find(nodes, strangers) != nodes.end()) return {};
  const std::string device = " " + ours.device;
  const auto likeness = [&](const NodeRecord* node) {
    return std::pair{node->description.ends_with(device), node->port_number == ours.number};
  };
  return std::ranges::max(nodes, {}, likeness)->port_guid;
}

}  // namespace

Ticket NodeDirectory::update(std::optional<Requester> waiter, std::function<void()> done) {
  if (!fetch_) {
    if (env_.now() < next_fetch_) return {};
    fetch_ = sa_.send({.method = SaMethod::get_table,
                       .attribute = SaAttribute::node_record,
                       .mask = NodeRecord::kAdaptersMask,
                       .record = NodeRecord::adapters_query(),
                       .requester = waiter.value_or(Requester::daemon()),
                       .optional = true},
                      [this, asked = env_.now()](const SaReply& reply) { on_table(reply, asked); });
  }
  return waiters_.add(std::move(done));
}

void NodeDirectory::on_table(const SaReply& reply, TimePoint asked) {
  fetch_.reset();
  const auto size = reply.message && reply.ok() ? reply.message->table_size(NodeRecord::kSize) : std::nullopt;
  next_fetch_ = env_.now() + (size ? kPause : kShortPause);
  if (!size || !reply.message) {
    env_.log.warning(Topic::fabric, "{}: the SA gave no node descriptions for addr_fallback", sa_.port().id);
    return waiters_.notify();
  }

  std::vector<NodeRecord> nodes(std::min(*size, env_.limits.addresses / 2));
  absl::flat_hash_map<Address, std::vector<const NodeRecord*>> by_name;
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i] = NodeRecord::load(reply.message->table_record(i));
    for (const Address& name : described_names(nodes[i])) {
      if (name) by_name[name].push_back(&nodes[i]);
    }
  }
  ports_.clear();
  as_of_ = asked;
  for (auto& [name, named] : by_name) {
    if (const Guid port = port_of_host(named, sa_.port().id)) ports_.emplace(name, port);
  }
  waiters_.notify();
}

std::optional<AddressFact> NodeDirectory::find(const Address& name) const {
  const auto found = ports_.find(name);
  if (found == ports_.end()) return std::nullopt;
  return AddressFact{{Gid{sa_.port().gid.prefix, found->second}}, AddressOrigin::description, as_of_};
}

Ticket NodeDirectory::check(const Address& name, Gid port, std::optional<Requester> waiter,
                            std::function<void(Check)> done) {
  auto on_reply = [this, name, port, done = std::move(done)](const SaReply& reply) {
    if (!reply.message || (!reply.ok() && reply.message->header.status != SaStatus::no_records))
      return done(Check::unanswered);
    if (reply.ok()) {
      const NodeRecord node = NodeRecord::load(reply.message->payload);
      if (node.port_guid == port.guid && std::ranges::count(described_names(node), name) != 0)
        return done(Check::confirmed);
    }
    if (const auto found = ports_.find(name); found != ports_.end() && found->second == port.guid) {
      ports_.erase(found);
      doubt();
    }
    done(Check::refuted);
  };
  return sa_.send({.method = SaMethod::get,
                   .attribute = SaAttribute::node_record,
                   .mask = NodeRecord::kPortMask,
                   .record = NodeRecord::port_query(port.guid),
                   .requester = waiter.value_or(Requester::daemon()),
                   .background = !waiter},
                  std::move(on_reply));
}

}  // namespace acmd
