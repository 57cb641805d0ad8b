// Soft-RoCE has no SA, but it has the kernel's whole MAD layer. The link d0 holds the GID under which a
// virtual function addresses the SA, so a second agent on the same port can play that part.
#include <infiniband/umad.h>

#include <numeric>
#include <vector>

#include "fabric/umad_link.h"
#include "ib/mad.h"
#include "tests/kernel/soft_roce.h"

namespace acmd {
namespace {

class Umad : public SoftRoce {
 protected:
  struct Request {
    ib_mad_addr_t from;
    std::vector<uint8_t> bytes;
    SaHeader header;
  };

  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(SoftRoce::SetUp());
    port = {.id = {"rxe0", 1}, .gid = own_gid(), .grh_required = true, .pkeys = {kDefaultPKey}};
    link = open_link();
    sa = umad_open_port("rxe0", 1);
    std::array<long, 2> methods{1L << UMAD_METHOD_GET | 1L << UMAD_SA_METHOD_GET_TABLE |
                                1L << UMAD_SA_METHOD_GET_MULTI};
    agent = umad_register(sa, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, methods.data());
    ASSERT_GE(agent, 0);
  }

  void TearDown() override {
    link.reset();
    umad_close_port(sa);
    SoftRoce::TearDown();
  }

  std::unique_ptr<SaLink> open_link() {
    auto opened = open_umad_link(context(), port.id, [this](Bytes message, Lid) {
      received.emplace_back(message.begin(), message.end());
    });
    if (!opened) throw std::runtime_error(opened.error());
    return std::move(*opened);
  }

  Request ask(const SaHeader& header, Duration timeout = 30s, Bytes payload = {}) {
    link->send(port, SaMessage::encode(header, payload), timeout);
    return next_request();
  }

  Request next_request() const {
    std::vector<uint8_t> buffer(sizeof(ib_user_mad) + 4096);
    int length = 4096;
    if (umad_recv(sa, buffer.data(), &length, 30'000) < 0)
      throw std::runtime_error("no request reached the SA");
    const Bytes bytes = Bytes{buffer}.subspan(sizeof(ib_user_mad), static_cast<size_t>(length));
    return {*umad_get_mad_addr(buffer.data()),
            {bytes.begin(), bytes.end()},
            SaMessage::parse(bytes).value().header};
  }

  void send_back(const Request& request, const SaHeader& header, Bytes payload = {}) const {
    const auto message = SaMessage::encode(header, payload);
    std::vector<uint8_t> buffer(sizeof(ib_user_mad) + message.size());
    *umad_get_mad_addr(buffer.data()) = request.from;
    store_bytes(buffer, sizeof(ib_user_mad), message);
    ASSERT_EQ(
        umad_send(sa, agent, buffer.data(), static_cast<int>(message.size()), header.rmpp ? 30'000 : 0, 0),
        0);
  }

  void answer(const Request& request, Bytes payload = {}) const {
    SaHeader header = request.header;
    header.rmpp = header.method != SaMethod::get;
    header.method = response_to(header.method);
    header.record_stride = 64;
    send_back(request, header, payload);
  }

  SaMessage last() const { return SaMessage::parse(received.back()).value(); }
  static SaHeader get(uint32_t transaction, SaMethod method = SaMethod::get) {
    return {.method = method, .transaction = transaction, .attribute = SaAttribute::path_record};
  }

  PortInfo port;
  std::unique_ptr<SaLink> link;
  std::vector<std::vector<uint8_t>> received;
  int sa = -1;
  int agent = -1;
};

TEST_F(Umad, GetsAnAnswerWithTheLowHalfOfItsTransaction) {
  answer(ask(get(77)));
  ASSERT_TRUE(eventually([&] { return received.size() == 1; }));
  EXPECT_EQ(received.back().size(), SaMessage::kMadSize);
  EXPECT_EQ(static_cast<uint32_t>(last().header.transaction), 77U);
  EXPECT_NE(last().header.transaction >> 32, 0U);
}

TEST_F(Umad, GetsTablesOfAnyLengthWhole) {
  for (const size_t records : {0U, 1U, 3U, 4U, 25U, 500U}) {
    std::vector<uint8_t> table(records * 64);
    std::iota(table.begin(), table.end(), static_cast<uint8_t>(records));
    received.clear();
    answer(ask(get(static_cast<uint32_t>(records), SaMethod::get_table)), table);
    ASSERT_TRUE(eventually([&] { return received.size() == 1; })) << records;
    EXPECT_EQ(last().table_size(64), records);
    EXPECT_TRUE(std::ranges::equal(last().payload, table)) << records;
  }
}

TEST_F(Umad, SendsARequestInSegments) {
  std::vector<uint8_t> payload(24 + 20 * 16);
  std::iota(payload.begin(), payload.end(), uint8_t{1});
  SaHeader header = get(5, SaMethod::get_multi);
  header.rmpp = true;
  const Request request = ask(header, 30s, payload);
  EXPECT_TRUE(std::ranges::equal(SaMessage::parse(request.bytes).value().payload, payload));
  answer(request, std::vector<uint8_t>(128));
  ASSERT_TRUE(eventually([&] { return received.size() == 1; }));
  EXPECT_EQ(last().table_size(64), 2U);
}

TEST_F(Umad, PassesOnNeitherATimeOutNorALateAnswer) {
  const Request late = ask(get(1), 10ms);
  // The kernel refuses a duplicate for as long as it waits for the first one's answer.
  ASSERT_TRUE(eventually([&] {
    const uint64_t refused = drops[FabricDrop::sa_send_failed];
    link->send(port, SaMessage::encode(get(1), {}), 0ms);
    return drops[FabricDrop::sa_send_failed] == refused;
  }));
  next_request();
  answer(late);
  answer(ask(get(2)));
  ASSERT_TRUE(eventually([&] { return !received.empty(); }));
  EXPECT_EQ(received.size(), 1U);
  EXPECT_EQ(static_cast<uint32_t>(last().header.transaction), 2U);
}

TEST_F(Umad, OnlyOneLinkOnAPortGetsReports) {
  EXPECT_TRUE(link->accept_reports());
  EXPECT_TRUE(link->accept_reports());
  EXPECT_FALSE(open_link()->accept_reports());
  send_back(ask(get(1)), {.method = SaMethod::report, .transaction = 9, .attribute = SaAttribute::notice});
  ASSERT_TRUE(eventually([&] { return received.size() == 1; }));
  EXPECT_EQ(last().header.method, SaMethod::report);
}

TEST_F(Umad, TellsWhenItsDeviceIsRemoved) {
  device.reset();
  remove_device();
  EXPECT_TRUE(eventually([&] { return !failure.empty(); }));
  link->send(port, SaMessage::encode(get(1), {}), 1s);
  EXPECT_EQ(drops[FabricDrop::sa_send_failed], 1U);
}

}  // namespace
}  // namespace acmd
