// The codecs against OpenSM's own structures and masks.
#include <gtest/gtest.h>
#include <iba/ib_types.h>

#include <cstring>

#include "ib/mad.h"
#include "ib/sa_records.h"

namespace acmd {
namespace {

constexpr Gid kOne{0xFE80'0000'0000'0000, Guid{0x1111'2222'3333'4444}};
constexpr Gid kOther{0xFE80'0000'0000'0001, Guid{0x5555'6666'7777'8888}};
constexpr PathConstraints kEveryConstraint{.service_id = 0x0102'0304'0506'0708,
                                           .flow_label = 0xABCDE,
                                           .qos_class = 0x123,
                                           .sl = 9,
                                           .tclass = 0x44,
                                           .hop_limit = 0x55,
                                           .mtu = Selected<Mtu>{Selector::less_than, {4}},
                                           .rate = Selected<Rate>{Selector::exactly, {16}},
                                           .lifetime = Selected<Lifetime>{Selector::best, {18}}};

template <class Record>
Record as(Bytes bytes) {
  Record record{};
  std::memcpy(&record, bytes.data(), std::min(sizeof record, bytes.size()));
  return record;
}

template <class Record>
Bytes bytes_of(const Record& record) {
  return {reinterpret_cast<const uint8_t*>(&record), sizeof record};
}

TEST(Layout, PathRecord) {
  PathRecord ours =
      PathQuery{kOne, kOther, {0x0102}, {0x0304}, {0x8005}, /*path_count=*/6, kEveryConstraint}.record();
  ours.preference = 7;
  ours.raw_traffic = true;
  std::array<uint8_t, PathRecord::kSize> bytes{};
  bytes.fill(0xEE);
  ours.store(bytes);

  const auto theirs = as<ib_path_rec_t>(bytes);
  EXPECT_EQ(sizeof theirs, PathRecord::kSize);
  EXPECT_EQ(be64toh(theirs.service_id), kEveryConstraint.service_id);
  EXPECT_EQ(Gid::load(theirs.sgid.raw), kOne);
  EXPECT_EQ(Gid::load(theirs.dgid.raw), kOther);
  EXPECT_EQ(be16toh(theirs.slid), 0x0102);
  EXPECT_EQ(be16toh(theirs.dlid), 0x0304);
  EXPECT_EQ(be16toh(theirs.pkey), 0x8005);
  EXPECT_EQ(be32toh(theirs.hop_flow_raw) >> 28, 8U);
  EXPECT_EQ(ib_path_rec_flow_lbl(&theirs), 0xABCDEU);
  EXPECT_EQ(ib_path_rec_hop_limit(&theirs), 0x55);
  EXPECT_EQ(ib_path_rec_qos_class(&theirs), 0x123);
  EXPECT_EQ(ib_path_rec_sl(&theirs), 9);
  EXPECT_EQ(theirs.tclass, 0x44);
  EXPECT_EQ(theirs.num_path, 0x86);
  EXPECT_EQ(theirs.mtu, IB_PATH_SELECTOR_LESS_THAN << 6 | IB_MTU_LEN_2048);
  EXPECT_EQ(theirs.rate, IB_PATH_SELECTOR_EXACTLY << 6 | IB_PATH_RECORD_RATE_100_GBS);
  EXPECT_EQ(theirs.pkt_life, IB_PATH_SELECTOR_LARGEST << 6 | 18);
  EXPECT_EQ(theirs.preference, 7);
  for (const uint8_t reserved : theirs.resv2) EXPECT_EQ(reserved, 0);
  EXPECT_EQ(PathRecord::load(bytes), ours);
}

TEST(Layout, EachFieldOfAPathQueryHasItsMaskBits) {
  const auto bits = [](PathQuery query) {
    query.constraints.reversible = false;
    EXPECT_EQ(PathQuery::of(query.record(), query.mask()), query);
    return htobe64(query.mask());
  };
  EXPECT_EQ(htobe64(PathQuery{}.mask()), IB_PR_COMPMASK_REVERSIBLE);
  EXPECT_EQ(bits({.sgid = kOne}), IB_PR_COMPMASK_SGID);
  EXPECT_EQ(bits({.dgid = kOne}), IB_PR_COMPMASK_DGID);
  EXPECT_EQ(bits({.slid = {1}}), IB_PR_COMPMASK_SLID);
  EXPECT_EQ(bits({.dlid = {1}}), IB_PR_COMPMASK_DLID);
  EXPECT_EQ(bits({.pkey = {1}}), IB_PR_COMPMASK_PKEY);
  EXPECT_EQ(bits({.path_count = 1}), IB_PR_COMPMASK_NUMBPATH);
  EXPECT_EQ(bits({.constraints = {.service_id = 0}}), IB_PR_COMPMASK_SERVICEID);
  EXPECT_EQ(bits({.constraints = {.flow_label = 0}}), IB_PR_COMPMASK_FLOWLABEL);
  EXPECT_EQ(bits({.constraints = {.qos_class = 0}}), IB_PR_COMPMASK_QOS_CLASS);
  EXPECT_EQ(bits({.constraints = {.sl = 0}}), IB_PR_COMPMASK_SL);
  EXPECT_EQ(bits({.constraints = {.tclass = 0}}), IB_PR_COMPMASK_TCLASS);
  EXPECT_EQ(bits({.constraints = {.hop_limit = 0}}), IB_PR_COMPMASK_HOPLIMIT);
  EXPECT_EQ(bits({.constraints = {.mtu = kEveryConstraint.mtu}}),
            IB_PR_COMPMASK_MTU | IB_PR_COMPMASK_MTUSELEC);
  EXPECT_EQ(bits({.constraints = {.rate = kEveryConstraint.rate}}),
            IB_PR_COMPMASK_RATE | IB_PR_COMPMASK_RATESELEC);
  EXPECT_EQ(bits({.constraints = {.lifetime = kEveryConstraint.lifetime}}),
            IB_PR_COMPMASK_PKTLIFETIME | IB_PR_COMPMASK_PKTLIFETIMESELEC);
}

TEST(Layout, InAClientsRecordSelectorZeroWithAValueIsAConstraint) {
  const PathConstraints constraints = PathConstraints::of({.rate = {Selector::greater_than, {7}}});
  EXPECT_EQ(constraints.to_string(), "rate above 40 Gb/s, one way");
}

TEST(Layout, MultipathRecord) {
  const MultipathQuery query{{kOne}, {kOther, kOne}, {0x8005}, 6, /*independent=*/true, kEveryConstraint};
  const std::vector<uint8_t> bytes = encode_multipath(query);
  const auto theirs = as<ib_multipath_rec_t>(bytes);
  EXPECT_EQ(bytes.size(), offsetof(ib_multipath_rec_t, gids) + 3 * sizeof(ib_gid_t));
  EXPECT_EQ(be32toh(theirs.hop_flow_raw), 0x0ABCDE55U);
  EXPECT_EQ(theirs.tclass, 0x44);
  EXPECT_EQ(theirs.num_path, 0x86);
  EXPECT_EQ(be16toh(theirs.pkey), 0x8005);
  EXPECT_EQ(ib_multipath_rec_qos_class(&theirs), 0x123);
  EXPECT_EQ(ib_multipath_rec_sl(&theirs), 9);
  EXPECT_EQ(theirs.mtu, 0x44);
  EXPECT_EQ(theirs.rate, 0x90);
  EXPECT_EQ(theirs.pkt_life, 0xD2);
  EXPECT_EQ(be64toh(ib_multipath_rec_service_id(&theirs)), kEveryConstraint.service_id);
  EXPECT_EQ(theirs.independence, 1 << 6);
  EXPECT_EQ(theirs.sgid_count, 1);
  EXPECT_EQ(theirs.dgid_count, 2);
  EXPECT_EQ(Gid::load(theirs.gids[0].raw), kOne);
  EXPECT_EQ(Gid::load(theirs.gids[1].raw), kOther);

  const uint64_t always = IB_MPR_COMPMASK_NUMBPATH | IB_MPR_COMPMASK_SGIDCOUNT | IB_MPR_COMPMASK_DGIDCOUNT;
  const uint64_t never = IB_MPR_COMPMASK_RAWTRAFFIC | IB_MPR_COMPMASK_RESV0 | IB_MPR_COMPMASK_RESV3;
  EXPECT_EQ(htobe64(multipath_mask({})), always | IB_MPR_COMPMASK_REVERSIBLE);
  EXPECT_EQ(htobe64(multipath_mask(query)), htobe64((1U << 22) - 1) & ~never);
}

TEST(Layout, SaHeader) {
  const std::array<uint8_t, 2> payload{1, 2};
  const auto bytes = SaMessage::encode({.method = SaMethod::get_table,
                                        .status = SaStatus::no_records,
                                        .transaction = 0x0102'0304'0506'0708,
                                        .attribute = SaAttribute::path_record,
                                        .mask = 0x1122'3344,
                                        .record_stride = 64},
                                       payload);
  const auto theirs = as<ib_sa_mad_t>(bytes);
  EXPECT_EQ(bytes.size(), sizeof theirs);
  EXPECT_EQ(theirs.base_ver, 1);
  EXPECT_EQ(theirs.mgmt_class, IB_MCLASS_SUBN_ADM);
  EXPECT_EQ(theirs.class_ver, 2);
  EXPECT_EQ(theirs.method, IB_MAD_METHOD_GETTABLE);
  EXPECT_EQ(theirs.status, IB_SA_MAD_STATUS_NO_RECORDS);
  EXPECT_EQ(be64toh(theirs.trans_id), 0x0102'0304'0506'0708U);
  EXPECT_EQ(theirs.attr_id, IB_MAD_ATTR_PATH_RECORD);
  EXPECT_EQ(theirs.rmpp_flags, 0);
  EXPECT_EQ(theirs.attr_offset, ib_get_attr_offset(64));
  EXPECT_EQ(be64toh(theirs.comp_mask), 0x1122'3344U);
  EXPECT_EQ(theirs.data[1], 2);
  EXPECT_EQ(static_cast<int>(response_to(SaMethod::set)), IB_MAD_METHOD_GET_RESP);
  EXPECT_EQ(static_cast<int>(response_to(SaMethod::get_multi)), IB_MAD_METHOD_GETMULTI_RESP);
}

TEST(Layout, AMessageOfAnotherClassOrVersionOrTooShortIsNone) {
  const auto good = SaMessage::encode({.method = SaMethod::get}, {});
  EXPECT_TRUE(SaMessage::parse(good));
  EXPECT_FALSE(SaMessage::parse(Bytes{good}.first(SaHeader::kSize - 1)));
  for (const size_t offset : {0, 1, 2}) {
    auto bad = good;
    ++bad[offset];
    EXPECT_FALSE(SaMessage::parse(bad));
  }
}

TEST(Layout, ATableHoldsWholeRecords) {
  const std::vector<uint8_t> payload(144);
  const auto size = [&](size_t stride) {
    return SaMessage{{.record_stride = stride}, payload}.table_size(64);
  };
  EXPECT_EQ(size(72), 2U);
  EXPECT_EQ(size(0), 0U);
  EXPECT_EQ(size(64), std::nullopt);
  EXPECT_EQ(size(48), std::nullopt);
}

TEST(Layout, ClassPortInfo) {
  ib_class_port_info_t theirs{};
  EXPECT_EQ(sizeof theirs, SaFeatures::kSize);
  ib_class_set_resp_time_val(&theirs, 31);
  EXPECT_EQ(SaFeatures::load(bytes_of(theirs)), SaFeatures{});
  ib_class_set_cap_mask2(&theirs, UMAD_SA_CAP_MASK2_IS_QOS_SUP);
  EXPECT_EQ(SaFeatures::load(bytes_of(theirs)), SaFeatures{.qos = true});
  theirs.cap_mask = htobe16(UMAD_SA_CAP_MASK_IS_MULTIPATH_SUP);
  EXPECT_TRUE(SaFeatures::load(bytes_of(theirs)).multipath);
}

TEST(Layout, InformInfo) {
  for (const bool subscribe : {true, false}) {
    const auto theirs = as<ib_inform_info_t>(encode_inform_info(GidTrap::went, subscribe));
    EXPECT_FALSE(Gid::load(theirs.gid.raw));
    EXPECT_EQ(be16toh(theirs.lid_range_begin), 0xFFFF);
    EXPECT_EQ(theirs.is_generic, 1);
    EXPECT_EQ(theirs.subscribe, subscribe);
    EXPECT_EQ(be16toh(theirs.trap_type), 0xFFFF);
    EXPECT_EQ(be16toh(theirs.g_or_v.generic.trap_num), 65);
    EXPECT_EQ(be32toh(theirs.g_or_v.generic.qpn_resp_time_val) >> 8, 1U);
    EXPECT_EQ(be32toh(ib_inform_info_get_prod_type(&theirs)), 0xFFFFFFU);
  }
}

TEST(Layout, Notice) {
  ib_mad_notice_attr_t theirs{};
  theirs.generic_type = 0x83;
  theirs.g_or_v.generic.trap_num = htobe16(65);
  kOne.store({reinterpret_cast<uint8_t*>(&theirs), sizeof theirs},
             offsetof(ib_mad_notice_attr_t, data_details.ntc_64_67.gid));
  const GidNotice ours = GidNotice::parse(bytes_of(theirs)).value_or(GidNotice{});
  EXPECT_EQ(ours.trap, GidTrap::went);
  EXPECT_EQ(ours.gid, kOne);
  EXPECT_FALSE(GidNotice::parse(bytes_of(theirs).first(31)));

  theirs.generic_type = 0x03;
  EXPECT_FALSE(GidNotice::parse(bytes_of(theirs)));
  theirs.generic_type = 0x83;
  theirs.g_or_v.generic.trap_num = htobe16(66);
  EXPECT_FALSE(GidNotice::parse(bytes_of(theirs)));
}

TEST(Layout, NodeRecord) {
  ib_node_record_t theirs{};
  theirs.lid = htobe16(0x0102);
  theirs.node_info.port_guid = htobe64(kOne.guid.value);
  theirs.node_info.port_num_vendor_id = htobe32(0x0200'02C9);
  std::memset(theirs.node_desc.description, 'x', sizeof theirs.node_desc);
  std::memset(theirs.pad, 'y', sizeof theirs.pad);
  const NodeRecord ours = NodeRecord::load(bytes_of(theirs));
  EXPECT_EQ(ours.lid, Lid{0x0102});
  EXPECT_EQ(ours.port_guid, kOne.guid);
  EXPECT_EQ(ours.port_number, 2);
  EXPECT_EQ(ours.description, std::string(64, 'x'));
  EXPECT_EQ(as<ib_node_record_t>(NodeRecord::adapters_query()).node_info.node_type, IB_NODE_TYPE_CA);
  EXPECT_EQ(htobe64(NodeRecord::kAdaptersMask), IB_NR_COMPMASK_NODETYPE);
}

#define EXPECT_RATE(GBPS) EXPECT_EQ(Rate{IB_PATH_RECORD_RATE_##GBPS##_GBS}.mbps(), (GBPS)*1000U)

TEST(Layout, RateCodes) {
  EXPECT_EQ(Rate{IB_PATH_RECORD_RATE_2_5_GBS}.mbps(), 2500U);
  // clang-format off
  EXPECT_RATE(5); EXPECT_RATE(10); EXPECT_RATE(14); EXPECT_RATE(20); EXPECT_RATE(25); EXPECT_RATE(28);
  EXPECT_RATE(30); EXPECT_RATE(40); EXPECT_RATE(50); EXPECT_RATE(56); EXPECT_RATE(60); EXPECT_RATE(80);
  EXPECT_RATE(100); EXPECT_RATE(112); EXPECT_RATE(120); EXPECT_RATE(168); EXPECT_RATE(200);
  EXPECT_RATE(300); EXPECT_RATE(400); EXPECT_RATE(600);
  // clang-format on
  EXPECT_EQ(Rate{24}.mbps(), 1'200'000U);
}

}  // namespace
}  // namespace acmd
