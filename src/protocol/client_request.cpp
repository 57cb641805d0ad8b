#include "protocol/client.h"
#include "protocol/client_wire.h"

namespace acmd::acm {
namespace {

using wire::Entry;

// In the first data byte of a multipath request.
constexpr uint8_t kIndependent = 1;

// Calls visit(constraint, flag). In a path entry, each flag says that its field is a constraint even
// at zero.
void each_stated_flag(auto& constraints, auto&& visit) {
  visit(constraints.service_id, 1U << 16);
  visit(constraints.flow_label, 1U << 17);
  visit(constraints.qos_class, 1U << 18);
  visit(constraints.sl, 1U << 19);
  visit(constraints.tclass, 1U << 20);
  visit(constraints.hop_limit, 1U << 21);
  visit(constraints.mtu, 1U << 22);
  visit(constraints.rate, 1U << 23);
  visit(constraints.lifetime, 1U << 24);
}

void store_constrained(MutableBytes message, size_t index, uint32_t flags, PathRecord record,
                       const PathConstraints& constraints) {
  constraints.write_to(record);
  each_stated_flag(constraints, [&flags]<class T>(const std::optional<T>& constraint, uint32_t flag) {
    if (constraint == T{}) flags |= flag;
  });
  wire::store_entry(message, index, flags, record);
}

void write_end(const Address& address, Lid beside_gid, Gid& gid, Lid& lid) {
  if (address.type() == Address::Type::gid) gid = address.gid();
  lid = address.type() == Address::Type::lid ? address.lid() : beside_gid;
}

PathConstraints constraints_of(const Entry& path) {
  auto constraints = PathConstraints::of(PathRecord::load(path.field));
  each_stated_flag(constraints, [&path]<class T>(std::optional<T>& constraint, uint32_t flag) {
    if ((path.flags & flag) != 0 && !constraint) constraint = T{};
  });
  return constraints;
}

constexpr size_t kMaxResolveEntries = 8;

Status read_address(const Entry& entry, Address& address, Status if_bad, Status if_no_address) {
  if (!entry.is_address()) return if_no_address;
  address = entry.address().value_or(Address{});
  return address ? Status::ok : if_bad;
}

Status read_source(const Entry& entry, Address& source) {
  return read_address(entry, source, Status::source_address, Status::source_type);
}

Status read_destination(const Entry& entry, Address& destination) {
  return read_address(entry, destination, Status::destination_address, Status::destination_type);
}

void read_end(Gid gid, Lid lid, Address& address, Lid& beside_gid) {
  if (gid) {
    address = Address{gid};
    beside_gid = lid;
  } else if (lid) {
    address = Address{lid};
  }
}

void read_resolve_flags(uint32_t flags, ResolveRequest& request) {
  request.no_delay = (flags & wire::kNoDelay) != 0;
  request.force_sa = (flags & wire::kForceSa) != 0;
}

// Reads all of a path entry but its destination.
void read_hint(const Entry& entry, const PathRecord& record, ResolveRequest& request) {
  request.hinted = true;
  request.pkey = record.pkey;
  request.constraints = constraints_of(entry);
  if (!request.source) read_end(record.sgid, record.slid, request.source, request.source_lid);
}

Status read_by_path(const Entry& entry, ResolveRequest& request) {
  const auto record = PathRecord::load(entry.field);
  request.by_path = true;
  read_end(record.dgid, record.dlid, request.destination, request.destination_lid);
  read_resolve_flags(entry.flags, request);
  read_hint(entry, record, request);
  return request.destination ? Status::ok : Status::destination_address;
}

Status read_by_address(Bytes entries, ResolveRequest& request) {
  const uint8_t* hint = nullptr;
  for (; !entries.empty(); entries = entries.subspan(kEntrySize)) {
    const Entry entry = Entry::of(entries);
    if ((entry.flags & wire::kSource) != 0) {
      if (request.source) return Status::source_address;
      if (const Status status = read_source(entry, request.source); status != Status::ok) return status;
    }
    if ((entry.flags & wire::kDestination) != 0) {
      if (request.destination) return Status::destination_address;
      if (const Status status = read_destination(entry, request.destination); status != Status::ok)
        return status;
      read_resolve_flags(entry.flags, request);
    }
    if (entry.is_path() && hint == nullptr) hint = entries.data();
  }
  if (hint != nullptr) {
    const Entry entry = Entry::of({hint, kEntrySize});
    read_hint(entry, PathRecord::load(entry.field), request);
  }
  return request.destination ? Status::ok : Status::destination_type;
}

Status read_body(Bytes message, size_t count, ResolveRequest& request) {
  if (count > kMaxResolveEntries) return Status::invalid;
  if (count > 0 && Entry::at(message, 0).is_path()) return read_by_path(Entry::at(message, 0), request);
  return read_by_address(message.subspan(kHeaderSize), request);
}

Status read_body(Bytes message, size_t count, CountersRequest& request) {
  // As in ibacm, an entry that is no source asks for the total, whatever the header says.
  if (count > 0 && (Entry::at(message, 0).flags & wire::kSource) == 0) return Status::ok;
  request.endpoint = message[wire::kDataAt + 1];
  if (count == 0 || request.endpoint != 0) return Status::ok;
  return read_source(Entry::at(message, 0), request.source);
}

Status read_body(Bytes message, size_t /*count*/, EndpointRequest& request) {
  request = {.number = message[wire::kDataAt], .port = message[wire::kDataAt + 1]};
  return Status::ok;
}

// A path entry with the P_Key, the path count and the constraints, then the sources and destinations.
Status read_body(Bytes message, size_t count, MultipathRequest& request) {
  if (count == 0 || count > 1 + MultipathQuery::kMaxGids) return Status::invalid;
  const Entry first = Entry::at(message, 0);
  const auto record = PathRecord::load(first.field);
  if (!first.is_path() || record.path_count == 0) return Status::invalid;
  request.pkey = record.pkey;
  request.path_count = record.path_count;
  request.independent = (message[wire::kDataAt] & kIndependent) != 0;
  request.constraints = constraints_of(first);
  for (size_t i = 1; i < count; ++i) {
    const Entry entry = Entry::at(message, i);
    if (entry.flags != wire::kSource && entry.flags != wire::kDestination) return Status::invalid;
    const Status status = entry.flags == wire::kSource
                              ? read_source(entry, request.sources.emplace_back())
                              : read_destination(entry, request.destinations.emplace_back());
    if (status != Status::ok) return status;
  }
  return request.destinations.empty() ? Status::destination_type : Status::ok;
}

template <class Body>
Result<Request, Status> parse_as(Bytes message) {
  Result<Request, Status> result{tl::in_place, std::in_place_type<Body>};
  const auto count = wire::entry_count(message);
  const Status status = count ? read_body(message, *count, std::get<Body>(*result)) : Status::invalid;
  if (status != Status::ok) result = tl::unexpected(status);
  return result;
}

std::vector<uint8_t> new_request(Opcode opcode, uint64_t transaction, size_t entries) {
  std::vector<uint8_t> message(wire::size_with_entries(entries));
  wire::start_message(message, static_cast<uint8_t>(opcode), transaction);
  return message;
}

std::vector<uint8_t> encode_body(uint64_t transaction, const ResolveRequest& request) {
  const uint32_t flags = (request.no_delay ? wire::kNoDelay : 0) | (request.force_sa ? wire::kForceSa : 0);
  PathRecord record{.pkey = request.pkey};
  if (request.by_path) {
    auto message = new_request(Opcode::resolve, transaction, 1);
    write_end(request.destination, request.destination_lid, record.dgid, record.dlid);
    write_end(request.source, request.source_lid, record.sgid, record.slid);
    record.path_count = 1;
    store_constrained(message, 0, flags, record, request.constraints);
    return message;
  }
  const size_t sources = request.source ? 1 : 0;
  auto message = new_request(Opcode::resolve, transaction, sources + (request.hinted ? 2 : 1));
  if (request.source) wire::store_entry(message, 0, wire::kSource, request.source);
  wire::store_entry(message, sources, wire::kDestination | flags, request.destination);
  if (request.hinted) store_constrained(message, sources + 1, 0, record, request.constraints);
  return message;
}

std::vector<uint8_t> encode_body(uint64_t transaction, const CountersRequest& request) {
  auto message = new_request(Opcode::counters, transaction, request.source ? 1 : 0);
  message[wire::kDataAt + 1] = request.endpoint;
  if (request.source) wire::store_entry(message, 0, wire::kSource, request.source);
  return message;
}

std::vector<uint8_t> encode_body(uint64_t transaction, const EndpointRequest& request) {
  auto message = new_request(Opcode::endpoint, transaction, 0);
  message[wire::kDataAt] = request.number;
  message[wire::kDataAt + 1] = request.port;
  return message;
}

std::vector<uint8_t> encode_body(uint64_t transaction, const MultipathRequest& request) {
  auto message =
      new_request(Opcode::multipath, transaction, 1 + request.sources.size() + request.destinations.size());
  message[wire::kDataAt] = request.independent ? kIndependent : 0;
  size_t index = 0;
  store_constrained(message, index++, 0, {.pkey = request.pkey, .path_count = request.path_count},
                    request.constraints);
  for (const Address& source : request.sources) wire::store_entry(message, index++, wire::kSource, source);
  for (const Address& destination : request.destinations) {
    wire::store_entry(message, index++, wire::kDestination, destination);
  }
  return message;
}

}  // namespace

Result<Request, Status> parse_request(Bytes message) {
  switch (static_cast<Opcode>(message[wire::kOpcodeAt])) {
    case Opcode::resolve: return parse_as<ResolveRequest>(message);
    case Opcode::counters: return parse_as<CountersRequest>(message);
    case Opcode::endpoint: return parse_as<EndpointRequest>(message);
    case Opcode::multipath: return parse_as<MultipathRequest>(message);
  }
  return tl::unexpected(Status::invalid);
}

std::vector<uint8_t> encode_request(uint64_t transaction, const Request& request) {
  return std::visit([transaction](const auto& body) { return encode_body(transaction, body); }, request);
}

}  // namespace acmd::acm
