// The probe runs on a host whose adapter has three ports, and talks between them. Each has the default
// partition at index 0 and partition 1 at index 1, of which only port 1 is a full member.
#pragma once

#include <gtest/gtest.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <poll.h>

#include <string>
#include <vector>

namespace probe {

constexpr int kPatienceMs = 30000;

// Runs an acmlab command, and returns its output.
inline std::string acmlab(const std::string& words) {
  FILE* pipe = popen(("acmlab " + words).c_str(), "r");
  std::string output;
  for (int c; (c = fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  EXPECT_EQ(pclose(pipe), 0) << words;
  return output;
}

// A command runs after all that was sent before it has been delivered.
inline void settle() { acmlab("stats"); }

inline bool readable(int fd, int timeout_ms = 0) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, timeout_ms) == 1;
}

class Adapter : public testing::Test {
 protected:
  void SetUp() override {
    ibv_device** list = ibv_get_device_list(nullptr);
    ASSERT_TRUE(list && list[0]);
    verbs = ibv_open_device(list[0]);
    ibv_free_device_list(list);
  }
  void TearDown() override { ibv_close_device(verbs); }

  ibv_port_attr port(int number) const {
    ibv_port_attr attributes{};
    EXPECT_EQ(ibv_query_port(verbs, number, &attributes), 0);
    return attributes;
  }
  ibv_gid gid(int number) const {
    ibv_gid result{};
    EXPECT_EQ(ibv_query_gid(verbs, number, 0, &result), 0);
    return result;
  }

  ibv_context* verbs = nullptr;
};

struct SaMad {
  std::vector<uint8_t> buffer = std::vector<uint8_t>(sizeof(ib_user_mad) + 256);

  SaMad(uint16_t sm_lid, uint8_t method, uint8_t attribute, uint8_t tid = 1) {
    umad_set_addr(buffer.data(), sm_lid, 1, 0, static_cast<int>(0x80010000));
    at(0) = 1, at(1) = 3, at(2) = 2, at(3) = method, at(15) = tid, at(17) = attribute;
  }
  ib_user_mad& header() { return *reinterpret_cast<ib_user_mad*>(buffer.data()); }
  uint8_t& at(size_t offset) { return buffer.at(sizeof(ib_user_mad) + offset); }
};

}  // namespace probe
