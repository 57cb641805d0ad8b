#include "protocol/client.h"

#include <gtest/gtest.h>
#include <infiniband/sa.h>

#include <random>

namespace acmd::acm {
namespace {

using Message = std::vector<uint8_t>;

Address address(std::string_view text) { return Address::parse(text).value_or(Address{}); }
constexpr Gid kNear{0xFE80ULL << 48, Guid{0x11}};
constexpr Gid kFar{0xFE80ULL << 48, Guid{0x22}};

// A message as a C client lays it out, without the codec's help.
struct RawEntry {
  uint32_t flags = 0;
  uint16_t type = 0;
  uint16_t reserved = 0;
  std::array<uint8_t, 64> field{};
};

RawEntry raw_entry(uint32_t flags, uint16_t type, std::string_view field) {
  RawEntry entry{flags, type};
  std::ranges::copy(field, entry.field.begin());
  return entry;
}

RawEntry raw_path(uint32_t flags, const PathRecord& record) {
  RawEntry entry{flags, 0x10};
  record.store(entry.field);
  return entry;
}

Message raw(uint8_t opcode, const std::vector<RawEntry>& entries, std::array<uint8_t, 3> data = {}) {
  struct {
    uint8_t version, opcode, status;
    std::array<uint8_t, 3> data;
    uint16_t length;
    uint64_t transaction;
  } header{1, opcode, 0, data, static_cast<uint16_t>(16 + 72 * entries.size()), 7};
  Message message(header.length);
  if ((opcode & 0x0F) != 1) header.length = htobe16(header.length);
  std::memcpy(message.data(), &header, sizeof header);
  for (size_t i = 0; i < entries.size(); ++i) std::memcpy(&message[16 + 72 * i], &entries[i], 72);
  return message;
}

Message copy_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

Status status_of(const Message& message) {
  const auto request = parse_request(message);
  return request ? Status::ok : request.error();
}

#define EXPECT_PARSED(message, ...) EXPECT_TRUE((parse_request(message) == Request{__VA_ARGS__}))

TEST(ClientFraming, FindsOneMessageAtATime) {
  Message stream = raw(1, {raw_entry(2, 1, "node2")});
  for (size_t size = 0; size < stream.size(); ++size) {
    EXPECT_EQ(frame_request(Bytes{stream}.first(size)).kind, Frame::Kind::incomplete) << size;
  }
  const Message counters = raw(2, {});
  stream.insert(stream.end(), counters.begin(), counters.end());
  EXPECT_EQ(frame_request(stream).size, 88U);
  EXPECT_EQ(frame_request(Bytes{stream}.subspan(88)).size, 16U);
}

TEST(ClientFraming, GivesUpOnAnotherVersionOrAnImpossibleLength) {
  EXPECT_EQ(frame_request(Message{'G'}).kind, Frame::Kind::broken);
  Message message = raw(2, {});
  store_be<uint16_t>(message, 6, 15);
  EXPECT_EQ(frame_request(message).kind, Frame::Kind::broken);
  store_be<uint16_t>(message, 6, kMaxRequestSize + 1);
  EXPECT_EQ(frame_request(message).kind, Frame::Kind::broken);
  EXPECT_EQ(frame_reply(message).kind, Frame::Kind::incomplete);
}

TEST(ClientRequest, ReadsLibrdmacmsAddressesAndIgnoresJunkAfterThem) {
  const Message message =
      raw(1, {raw_entry(1, 2, "\x0A\x01\x01\x01junk"), raw_entry(2 | 1U << 30, 2, "\x0A\x01\x01\x02!")});
  EXPECT_PARSED(
      message,
      ResolveRequest{.destination = address("10.1.1.2"), .source = address("10.1.1.1"), .no_delay = true});
  EXPECT_TRUE(RequestId::of(message) == (RequestId{Opcode::resolve, 7}));
}

TEST(ClientRequest, TakesConstraintsFromAHint) {
  const PathRecord hint{.service_id = 0x1061234, .pkey = {0x8001}, .qos_class = 3, .reversible = true};
  EXPECT_PARSED(raw(1, {raw_entry(2, 1, "node2"), raw_path(0, hint)}),
                ResolveRequest{.destination = address("node2"),
                               .pkey = {0x8001},
                               .constraints = {.service_id = 0x1061234, .qos_class = 3},
                               .hinted = true});
}

TEST(ClientRequest, ReadsBothNamesOfEachEndOfAPath) {
  const PathRecord record{.dgid = kFar, .dlid = {9}, .slid = {4}, .reversible = true};
  EXPECT_PARSED(raw(1, {raw_path(1U << 31, record)}), ResolveRequest{.destination = Address{kFar},
                                                                     .source = Address{Lid{4}},
                                                                     .destination_lid = {9},
                                                                     .by_path = true,
                                                                     .hinted = true,
                                                                     .force_sa = true});
}

TEST(ClientRequest, GivesEachMalformedResolveItsStatus) {
  const RawEntry from = raw_entry(1, 1, "node1");
  const RawEntry to = raw_entry(2, 1, "node2");
  EXPECT_EQ(status_of(raw(1, {})), Status::destination_type);
  EXPECT_EQ(status_of(raw(1, {from})), Status::destination_type);
  EXPECT_EQ(status_of(raw(1, {from, from, to})), Status::source_address);
  EXPECT_EQ(status_of(raw(1, {to, to})), Status::destination_address);
  EXPECT_EQ(status_of(raw(1, {raw_entry(1, 6, "x"), to})), Status::source_type);
  EXPECT_EQ(status_of(raw(1, {from, raw_entry(2, 0x101, "x")})), Status::destination_type);
  EXPECT_EQ(status_of(raw(1, {raw_entry(1, 1, ""), to})), Status::source_address);
  EXPECT_EQ(status_of(raw(1, {raw_entry(2, 1, std::string(64, 'n'))})), Status::destination_address);
  EXPECT_EQ(status_of(raw(1, {raw_path(0, {.sgid = kNear})})), Status::destination_address);
  EXPECT_EQ(status_of(raw(1, {to, {}, {}, {}, {}, {}, {}, {}})), Status::ok);
  EXPECT_EQ(status_of(raw(1, {to, {}, {}, {}, {}, {}, {}, {}, {}})), Status::invalid);
  Message cut = raw(1, {to, {}});
  cut.pop_back();
  EXPECT_EQ(status_of(cut), Status::invalid);
  EXPECT_EQ(status_of(raw(9, {})), Status::invalid);
  EXPECT_EQ(status_of(raw(0x81, {to})), Status::invalid);
}

TEST(ClientRequest, ReadsCounterAndEndpointQueries) {
  EXPECT_PARSED(raw(2, {}), CountersRequest{});
  EXPECT_PARSED(raw(2, {}, {0, 3, 0}), CountersRequest{.endpoint = 3});
  EXPECT_PARSED(raw(2, {raw_entry(1, 1, "node1")}), CountersRequest{.source = address("node1")});
  EXPECT_PARSED(raw(2, {raw_entry(0, 1, "node1")}, {0, 3, 0}), CountersRequest{});
  EXPECT_PARSED(raw(3, {}, {2, 1, 0}), EndpointRequest{.number = 2, .port = 1});
}

TEST(ClientRequest, IsWrittenAsIbacmsClientsWriteIt) {
  EXPECT_EQ(encode_request(
                7, ResolveRequest{.destination = address("b"), .source = address("a"), .no_delay = true}),
            raw(1, {raw_entry(1, 1, "a"), raw_entry(2 | 1U << 30, 1, "b")}));
  EXPECT_EQ(encode_request(7, ResolveRequest{.destination = Address{Lid{9}}, .by_path = true}),
            raw(1, {raw_path(0, {.dlid = {9}, .path_count = 1, .reversible = true})}));
  EXPECT_EQ(encode_request(7, CountersRequest{.source = address("a")}), raw(2, {raw_entry(1, 1, "a")}));
  EXPECT_EQ(encode_request(7, EndpointRequest{2, 1}), raw(3, {}, {2, 1, 0}));
}

TEST(ClientRequest, KeepsConstraintsOfZero) {
  const PathConstraints zeros{0,    0, 0, 0, 0, 0, Selected<Mtu>{}, Selected<Rate>{}, Selected<Lifetime>{},
                              false};
  for (const PathConstraints& constraints : {zeros, PathConstraints{.sl = 0}, PathConstraints{.tclass = 0}}) {
    const ResolveRequest by_name{.destination = address("b"), .constraints = constraints, .hinted = true};
    EXPECT_PARSED(encode_request(1, by_name), by_name);
    const ResolveRequest by_path{
        .destination = Address{kFar}, .constraints = constraints, .by_path = true, .hinted = true};
    EXPECT_PARSED(encode_request(1, by_path), by_path);
  }
}

TEST(ClientRequest, CarriesMultipathWithinItsLimits) {
  MultipathRequest request{.sources = {address("a"), Address{kNear}},
                           .destinations = {address("fd00::2"), Address{Lid{3}}},
                           .pkey = {0x8002},
                           .path_count = 127,
                           .independent = true,
                           .constraints = {.sl = 0, .mtu = Selected<Mtu>::exactly({4})}};
  request.destinations.resize(MultipathQuery::kMaxGids - 2, address("b"));
  EXPECT_PARSED(encode_request(1, request), request);
  request.destinations.push_back(address("c"));
  EXPECT_EQ(status_of(encode_request(1, request)), Status::invalid);
  EXPECT_EQ(status_of(encode_request(1, MultipathRequest{})), Status::destination_type);
  EXPECT_EQ(status_of(encode_request(1, MultipathRequest{.destinations = {address("b")}, .path_count = 0})),
            Status::invalid);
}

TEST(ClientReply, SetsEveryByteOfAUsedBuffer) {
  constexpr uint32_t kFlags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
  const PathRecord path{.dgid = kFar, .sgid = kNear, .dlid = {9}};
  ReplyBuffer buffer;
  buffer.fill(0xEE);
  EXPECT_EQ(copy_of(write_reply(buffer, 7, ResolveReply{path, address("a")})),
            raw(0x81, {raw_path(kFlags, path), raw_entry(1, 1, "a")}));
  buffer.fill(0xEE);
  EXPECT_EQ(copy_of(write_reply(buffer, 7, ResolveReply{path, Address{kNear}})),
            raw(0x81, {raw_path(kFlags, path)}));
  buffer.fill(0xEE);
  Message failure = raw(0x82, {});
  failure[2] = 7;
  EXPECT_EQ(copy_of(write_failure(buffer, {Opcode::counters, 7}, Status::source_address)), failure);
}

TEST(ClientReply, HasCountersAndEndpointsInNetworkOrder) {
  ReplyBuffer buffer;
  const Bytes counters = write_reply(buffer, 7, Counters{{1, 2, 3, 4, 5, 6, 7}});
  EXPECT_EQ(counters[3], 7);
  EXPECT_EQ(load_be<uint16_t>(counters, 6), 72);
  EXPECT_EQ(load_be<uint64_t>(counters, 24), 2U);

  const Message endpoint =
      encode_reply(7, EndpointReply{Guid{0x1122}, 2, 3, PKey{0x8001}, "ibacmp", {"a", "b"}});
  EXPECT_EQ(load_be<uint16_t>(endpoint, 6), 16 + 80 + 2 * 64);
  EXPECT_EQ(load_be<uint64_t>(endpoint, 16), 0x1122U);
  EXPECT_EQ(load_be<uint64_t>(endpoint, 24), 0x0203'0000'8001'0002U);
  EXPECT_EQ(endpoint[32], 'i');
  EXPECT_EQ(endpoint[160], 'b');
}

TEST(ClientReply, LeavesOutTheAddressesThatDoNotFit) {
  EndpointReply reply{.addresses = std::vector<std::string>(5000, std::string(63, 'n'))};
  const Message message = encode_reply(7, reply);
  EXPECT_EQ(frame_reply(message).size, message.size());
  reply.addresses.resize(kMaxEndpointAddresses);
  EXPECT_TRUE(parse_reply(message) == Reply{reply});
}

TEST(ClientReply, ReadsBack) {
  ReplyBuffer buffer;
  const ResolveReply resolved{{.dgid = kFar, .sl = 2}, address("fd00::1"), Rate{7}};
  EXPECT_TRUE(parse_reply(write_reply(buffer, 1, resolved)) == Reply{resolved});
  const Counters counters{{7, 6, 5, 4, 3, 2, 1}};
  EXPECT_TRUE(parse_reply(write_reply(buffer, 1, counters)) == Reply{counters});
  const MultipathReply paths{{{{.dlid = {2}}, Rate{16}}, {{.dlid = {3}}, {}}}, true};
  EXPECT_TRUE(parse_reply(encode_reply(1, paths)) == Reply{paths});
  EXPECT_TRUE(
      parse_reply(encode_multipath_failure(1, Status::timed_out, address("x"), Cause::no_peer_answered)) ==
      (Reply{FailureReply{Status::timed_out, Cause::no_peer_answered, address("x")}}));
  EXPECT_TRUE(parse_reply(write_stopping(buffer, {Opcode::resolve, 1})) ==
              (Reply{FailureReply{Status::not_connected, Cause::stopping}}));
}

TEST(ClientReply, ReadsIbacmsQuirks) {
  Message without_ack = raw(1, {raw_path(0x2B, {.dlid = {9}})});
  EXPECT_TRUE(parse_reply(without_ack) == Reply{ResolveReply{{.dlid = {9}}}});
  without_ack[2] = 3;  // A failed SA query comes back with its question.
  EXPECT_TRUE(parse_reply(without_ack) == Reply{FailureReply{Status::no_data}});
  EXPECT_FALSE(parse_reply(raw(0x81, {})));
  EXPECT_FALSE(parse_reply(raw(0x82, {}, {7, 0, 0})));
  EXPECT_FALSE(parse_reply(raw(0x83, {{}})));
}

// Whatever a damaged request is taken to mean survives another trip.
TEST(ClientRequest, IsStableUnderDamage) {
  std::mt19937 random{1};
  const std::array seeds{raw(1, {raw_entry(1, 1, "a"), raw_entry(2, 3, "b"), raw_path(0, {.sl = 1})}),
                         raw(1, {raw_path(0, {.dgid = kFar})}), raw(2, {raw_entry(1, 2, "abcd")}),
                         raw(10, {raw_path(0, {.path_count = 2}), raw_entry(2, 1, "b")})};
  unsigned accepted = 0;
  for (size_t round = 0; round < 4000; ++round) {
    Message message = seeds[round % seeds.size()];
    for (int i = 0; i < 4; ++i)
      message[random() % message.size()] = static_cast<uint8_t>(random() >> (random() % 32));
    const Frame frame = frame_request(message);
    if (frame.kind != Frame::Kind::message) continue;
    message.resize(frame.size);
    auto request = parse_request(message);
    if (!request) continue;
    ++accepted;
    // Beside an address entry, there is nowhere to write the LID of a hint's source.
    if (auto* resolve = std::get_if<ResolveRequest>(&*request); resolve != nullptr && !resolve->by_path) {
      resolve->source_lid = {};
    }
    ASSERT_TRUE(parse_request(encode_request(1, *request)) == *request) << round;
  }
  EXPECT_GT(accepted, 2000U);
}

}  // namespace
}  // namespace acmd::acm
