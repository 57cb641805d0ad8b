#include "config/host_range.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace acmd {
namespace {

std::string expanded(std::string_view text) {
  const auto names = expand_host_list(text);
  return names ? fmt::format("{}", fmt::join(*names, " ")) : "error: " + names.error();
}

TEST(HostList, ExpandsAsSlurmDoes) {
  EXPECT_EQ(expanded("node1"), "node1");
  EXPECT_EQ(expanded("node[1-3,5]"), "node1 node2 node3 node5");
  EXPECT_EQ(expanded("n[8-10]"), "n8 n9 n10");
  EXPECT_EQ(expanded("n[008-010,07,99-100]"), "n008 n009 n010 n07 n99 n100");
  EXPECT_EQ(expanded("r[1-2]n[01-02]-ib"), "r1n01-ib r1n02-ib r2n01-ib r2n02-ib");
  EXPECT_EQ(expanded("login,n[1,3],gpu[1-2],login"), "login n1 n3 gpu1 gpu2 login");
  EXPECT_EQ(expanded("[4-5] 10.0.0.[9-10] fe80::1"), "4 5 10.0.0.9 10.0.0.10 fe80::1");
  EXPECT_EQ(expanded(" a, b[1, 3 - 4],\r\nc\n"), "a b1 b3 b4 c");
}

TEST(HostList, NamesAMistake) {
  EXPECT_EQ(expanded(" ,"), "error: the host list is empty");
  EXPECT_EQ(expanded("n[1-3"), "error: 'n[1-3' has a '[' with no ']' after it");
  EXPECT_EQ(expanded("n1-3]"), "error: 'n1-3]' has a ']' with no '[' before it");
  EXPECT_EQ(expanded("n[3-1]"), "error: the range '3-1' runs backwards");
  for (const char* text : {"n[]", "n[1,]", "n[1-]", "n[-1]", "n[a-c]", "n[1-2-3]", "n[[1]]", "n[0x1]",
                           "n[1..3]", "n[0-18446744073709551615]"}) {
    EXPECT_TRUE(expanded(text).ends_with("is not a number or a range such as 1-16")) << text;
  }
}

TEST(HostList, RefusesWhatIsPastALimit) {
  EXPECT_EQ(expand_host_list("n[1-100000]").value().size(), kMaxHostListSize);
  for (const char* text : {"n[0-100000]", "n[1-100000],x", "n[1-999999999999999999]", "a[1-400]b[1-400]",
                           "[1-65536][1-65536][1-65536][1-65536]"}) {
    EXPECT_EQ(expanded(text), "error: the host list has more than 100000 names, which is the limit") << text;
  }
  EXPECT_TRUE(expand_host_list(std::string(254, 'n') + "[9]"));
  EXPECT_FALSE(expand_host_list(std::string(254, 'n') + "[9-10]"));
}

}  // namespace
}  // namespace acmd
