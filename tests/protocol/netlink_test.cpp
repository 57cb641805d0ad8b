#include "protocol/netlink.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace acmd::kernel {
namespace {

// The numbers are spelt out, so that a test does not share a mistake with the codec.
constexpr RequestId kResolveId{0x1000, 41};
constexpr RequestId kIpResolveId{0x1002, 42};
constexpr uint16_t kMandatory = 0x2000;
constexpr Gid kFarGid{0xFE80000000000000, {0x0002C90300A1B2C3}};

class NetlinkBytes {
 public:
  NetlinkBytes(RequestId id, uint16_t flags) {
    put(uint32_t{0}).put(id.type).put(flags).put(id.sequence).put(uint32_t{0});
  }

  NetlinkBytes& put(const auto& value) {
    bytes_.resize(bytes_.size() + sizeof(value));
    std::memcpy(&bytes_[bytes_.size() - sizeof(value)], &value, sizeof(value));
    const auto size = static_cast<uint32_t>(bytes_.size());
    std::memcpy(bytes_.data(), &size, sizeof(size));
    return *this;
  }
  NetlinkBytes& attribute(uint16_t type, const auto& value) {
    put(static_cast<uint16_t>(4 + sizeof(value))).put(type).put(value);
    while (bytes_.size() % 4 != 0) put(uint8_t{0});
    return *this;
  }
  const std::vector<uint8_t>& bytes() const { return bytes_; }
  Message parsed() const {
    Bytes rest = bytes_;
    return take_message(rest);
  }

 private:
  std::vector<uint8_t> bytes_;
};

std::array<uint8_t, 16> wire_gid(Gid gid) {
  std::array<uint8_t, 16> bytes{};
  gid.store(bytes);
  return bytes;
}

// Older kernels leave junk after the device's name.
NetlinkBytes resolve_header(uint8_t use) {
  return NetlinkBytes{kResolveId, 1}
      .put(std::array<char, 64>{"mlx5_0\0junk"})
      .put(uint8_t{2})
      .put(use)
      .put(uint16_t{0});
}

NetlinkBytes resolve_to_far_gid(uint8_t use = 2) {
  return resolve_header(use).attribute(kMandatory | 4, wire_gid(kFarGid));
}

TEST(KernelCodec, ReadsAConnectionManagersRequest) {
  const NetlinkBytes datagram = resolve_to_far_gid()
                                    .attribute(kMandatory | 3, uint64_t{0x1061144})
                                    .attribute(kMandatory | 5, wire_gid({1, {2}}))
                                    .attribute(kMandatory | 7, uint16_t{0x8001})
                                    .attribute(kMandatory | 8, uint16_t{0x68});
  const auto request = std::get<PathRequest>(datagram.parsed());
  EXPECT_EQ(request.id, kResolveId);
  const PathQuery expected{.sgid = {1, {2}},
                           .dgid = kFarGid,
                           .pkey = {0x8001},
                           .constraints = {.service_id = 0x1061144, .qos_class = 0x68}};
  EXPECT_EQ(request.query, expected);
}

TEST(KernelCodec, GoesByTheAdaptersNameWhereThereIsNoSourceGid) {
  const NetlinkBytes datagram = resolve_to_far_gid();
  const auto request = std::get<PathRequest>(datagram.parsed());
  EXPECT_EQ(request.device, "mlx5_0");
  EXPECT_EQ(request.port, 2);
}

TEST(KernelCodec, KeepsIpoibsTrafficClassOfZeroAndItsOneWayUse) {
  const auto request =
      std::get<PathRequest>(resolve_to_far_gid(1).attribute(kMandatory | 6, uint8_t{0}).parsed());
  EXPECT_EQ(request.query.constraints, (PathConstraints{.tclass = 0, .reversible = false}));
}

TEST(KernelCodec, SkipsAnUnknownAttributeUnlessItIsMandatory) {
  EXPECT_TRUE(std::holds_alternative<PathRequest>(resolve_to_far_gid().attribute(99, uint8_t{1}).parsed()));
  EXPECT_EQ(std::get<BadRequest>(resolve_to_far_gid().attribute(kMandatory | 99, uint8_t{1}).parsed()).id,
            kResolveId);
}

TEST(KernelCodec, RefusesMalformedRequests) {
  for (const NetlinkBytes& request : {
           NetlinkBytes{kResolveId, 1},
           resolve_header(2),
           resolve_to_far_gid(3),
           resolve_header(2).attribute(4, uint64_t{1}),
           resolve_to_far_gid().attribute(7, uint32_t{1}),
           resolve_to_far_gid().attribute(8, uint16_t{0x1000}),
           resolve_to_far_gid().put(uint16_t{0}).put(uint16_t{99}),
           resolve_to_far_gid().put(uint16_t{64}).put(uint16_t{99}),
           NetlinkBytes{kIpResolveId, 1}.put(7),
           NetlinkBytes{kIpResolveId, 1}.put(7).attribute(9, wire_gid(kFarGid)),
           NetlinkBytes{{0x1009, 1}, 1},
       }) {
    EXPECT_TRUE(std::holds_alternative<BadRequest>(request.parsed()))
        << testing::PrintToString(request.bytes());
  }
}

TEST(KernelCodec, ReadsAddressRequestsOneAfterAnother) {
  auto datagram = NetlinkBytes{kIpResolveId, 1}
                      .put(7)
                      .attribute(kMandatory | 9, std::array<uint8_t, 4>{10, 0, 0, 2})
                      .bytes();
  const auto second =
      NetlinkBytes{kIpResolveId, 1}.put(8).attribute(kMandatory | 10, wire_gid({0xFDULL << 56, {2}})).bytes();
  datagram.insert(datagram.end(), second.begin(), second.end());
  Bytes rest = datagram;
  const auto first = std::get<AddressRequest>(take_message(rest));
  EXPECT_EQ(first.interface_index, 7);
  EXPECT_EQ(first.destination, Address::parse("10.0.0.2"));
  EXPECT_EQ(std::get<AddressRequest>(take_message(rest)).destination, Address::parse("fd00::2"));
  EXPECT_TRUE(rest.empty());
}

TEST(KernelCodec, NeverAnswersWhatIsNoRequest) {
  EXPECT_TRUE(std::holds_alternative<Junk>(NetlinkBytes{kResolveId, 0}.parsed()));
  EXPECT_TRUE(std::holds_alternative<Junk>(NetlinkBytes{{0x1400, 1}, 1}.parsed()));
  EXPECT_EQ(std::get<Acknowledgement>(NetlinkBytes{{2, 1}, 0}.put(-EPERM).parsed()).error, EPERM);
  EXPECT_EQ(std::get<Acknowledgement>(NetlinkBytes{{2, 1}, 0}.put(92).parsed()).error, 0);
}

TEST(KernelCodec, WritesWhatTheKernelLooksFor) {
  const auto sent = [](Bytes reply) { return std::vector(reply.begin(), reply.end()); };
  const PathRecord path{.dgid = kFarGid, .dlid = {5}};
  struct {
    uint32_t flags = 0x2B;  // GMP, primary, outbound and its reverse.
    uint32_t reserved = 0;
    std::array<uint8_t, 64> record{};
  } data;
  path.store(data.record);
  EXPECT_EQ(sent(encode_path_reply(kResolveId, path, true)),
            NetlinkBytes(kResolveId, 0).attribute(1, data).bytes());
  data.flags = 0x0A;  // Primary and outbound.
  EXPECT_EQ(sent(encode_path_reply(kResolveId, path, false)),
            NetlinkBytes(kResolveId, 0).attribute(1, data).bytes());
  EXPECT_EQ(sent(encode_address_reply(kIpResolveId, kFarGid)),
            NetlinkBytes(kIpResolveId, 0).attribute(4, wire_gid(kFarGid)).bytes());
  EXPECT_EQ(sent(encode_refusal(kResolveId)), NetlinkBytes(kResolveId, 0x100).bytes());
  EXPECT_EQ(sent(encode_no_path(kResolveId)), NetlinkBytes(kResolveId, 0).bytes());
  EXPECT_EQ(sent(encode_timeout(200ms)), NetlinkBytes({0x1001, 0}, 1).attribute(2, uint32_t{200}).bytes());
  EXPECT_EQ(sent(encode_probe()), NetlinkBytes({0x1000, 0}, 0x100).bytes());
}

TEST(KernelCodec, AlwaysGetsThroughADamagedDatagram) {
  std::mt19937 random{1};
  for (int round = 0; round < 5000; ++round) {
    auto datagram = resolve_to_far_gid().attribute(7, uint16_t{1}).bytes();
    for (int i = 0; i < 3; ++i) datagram[random() % datagram.size()] = static_cast<uint8_t>(random());
    if (round % 2 == 0) datagram.resize(random() % datagram.size());
    for (Bytes rest = datagram; !rest.empty();) {
      const size_t before = rest.size();
      take_message(rest);
      ASSERT_LT(rest.size(), before);
    }
  }
}

}  // namespace
}  // namespace acmd::kernel
