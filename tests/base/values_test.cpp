#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <gtest/gtest.h>

#include <string>

#include "base/bytes.h"
#include "base/counters.h"
#include "base/fair_queue.h"
#include "base/fd.h"
#include "base/number.h"
#include "base/text.h"
#include "base/ticket.h"

namespace acmd {
namespace {

std::string drained(FairQueue<char>& queue) {
  std::string order;
  while (!queue.empty()) order += queue.pop();
  return order;
}

TEST(FairQueue, ServesRequestersInTurn) {
  FairQueue<char> queue;
  for (const char item : {'a', 'b', 'c'}) queue.push(Requester::user(1), item);
  for (const char item : {'x', 'y'}) queue.push(Requester::user(2), item);
  queue.push(Requester::kernel(), 'k');
  EXPECT_EQ(drained(queue), "kaxbyc");
}

TEST(FairQueue, ErasesAnItemAndPassesOverARequester) {
  FairQueue<char> queue;
  queue.push(Requester::user(1), 'a');
  const auto place = queue.push(Requester::user(2), 'x');
  queue.push(Requester::user(2), 'y');
  queue.erase(place);
  const auto second_user = [](Requester requester) { return requester.id == 2; };
  EXPECT_EQ(queue.pop_if(second_user), 'y');
  EXPECT_EQ(queue.pop_if(second_user), std::nullopt);
  EXPECT_EQ(drained(queue), "a");
}

TEST(Ticket, ItsCallbackEndsWithIt) {
  int sum = 0;
  Callback<int> callback;
  Ticket ticket = callback.bind([&](int value) { sum += value; });
  callback(1);
  ticket.reset();
  callback(2);
  EXPECT_EQ(sum, 1);
  EXPECT_FALSE(callback.wanted());
}

TEST(Ticket, MayBeDestroyedByItsCallback) {
  std::string seen;
  Callback<> callback;
  Ticket ticket;
  ticket = callback.bind([&, text = std::string(100, 'x')] {
    ticket.reset();
    seen = text;
  });
  callback();
  EXPECT_EQ(seen.size(), 100U);
}

TEST(Bytes, FieldsAreBigEndian) {
  std::array<uint8_t, 6> bytes{};
  store_be<uint32_t>(bytes, 1, 0x01020304);
  EXPECT_EQ(bytes, (std::array<uint8_t, 6>{0, 1, 2, 3, 4, 0}));
  EXPECT_EQ(load_be<uint16_t>(bytes, 3), 0x0304);
}

TEST(Number, IsDecimalOrHexadecimalAndWhole) {
  EXPECT_EQ(parse_number<uint16_t>("010"), 10);
  EXPECT_EQ(parse_number<uint16_t>("0XfF"), 255);
  EXPECT_EQ(parse_number<uint16_t>("ffff", 16), 0xFFFF);
  for (const char* text : {"", "0x", "-1", "+1", " 1", "1 ", "1.0", "65536", "0x0x1"}) {
    EXPECT_EQ(parse_number<uint16_t>(text), std::nullopt) << text;
  }
}

TEST(Text, PrintableLeavesOnlyPrintableAscii) {
  std::string every_byte;
  for (int byte = 0; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  for (const char shown : printable(every_byte)) EXPECT_TRUE(shown >= ' ' && shown <= '~');
  for (const char first : every_byte)
    EXPECT_EQ(printable(first + every_byte + first + "aG"),
              absl::CHexEscape(first + every_byte + first + "aG"));
  EXPECT_EQ(printable("node-1.a_b"), "node-1.a_b");
}

TEST(Text, DurationsHaveAFittingUnit) {
  EXPECT_EQ(human(850us), "850 us");
  EXPECT_EQ(human(1200us), "1.2 ms");
  EXPECT_EQ(human(3s), "3.0 s");
  EXPECT_EQ(human(12min), "12 min");
  EXPECT_EQ(human(72h), "3 days");
}

TEST(LatencyHistogram, ABoundBelongsToItsBucket) {
  LatencyHistogram histogram;
  for (const Duration latency : {Duration{100us}, Duration{101us}, Duration{1h}}) histogram.add(latency);
  EXPECT_EQ(histogram.counts[0], 1U);
  EXPECT_EQ(histogram.counts[1], 1U);
  EXPECT_EQ(histogram.counts.back(), 1U);
}

TEST(Fd, ClosesWhatItReplaces) {
  Fd fd{open("/dev/null", O_RDONLY)};
  const int first = fd.get();
  fd = Fd{open("/dev/null", O_RDONLY)};
  EXPECT_EQ(fcntl(first, F_GETFD), -1);
  EXPECT_NE(fcntl(fd.get(), F_GETFD), -1);
}

}  // namespace
}  // namespace acmd
