#pragma once

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "arp/filter.h"
#include "interfaces/ip_stack.h"

namespace acmd::arp {

inline Address ip(std::string_view text) { return Address::parse_ip(text).value(); }

inline InterfaceAddress own(std::string_view text, uint8_t prefix_length, int interface_index = 1) {
  return {.address = ip(text), .interface_index = interface_index, .prefix_length = prefix_length};
}

inline LinkAddress port_number(uint8_t number) {
  return {{0, 0, 0, 9, 0xFE, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, number}};
}

struct FakeFilter final : Filter {
  void listen(Listener given) override { listener = std::move(given); }
  void set_mode(Mode given) override { mode = given; }
  bool send(const Packet& packet) override {
    if (!refusing) sent.push_back(packet);
    return !refusing;
  }
  bool is_router() const override { return false; }
  void send_test(const Packet& packet) override { tests.push_back(packet); }
  bool test_passed() const override { return peers_reply; }
  void watch(const Address& own, Duration quiet) override { watched[own.to_string()] = quiet; }
  void unwatch(const Address& own) override { watched.erase(own.to_string()); }
  bool answered(const Address& target) const override { return replied.contains(target.to_string()); }
  void forget(const Address& target) override { forgotten.push_back(target); }
  void want_hint() override { hint_wanted = true; }
  std::vector<Hint> hints(size_t most) const override {
    return {known.begin(), known.begin() + static_cast<ptrdiff_t>(std::min(most, known.size()))};
  }
  size_t hint_count() const override { return known.size(); }
  void offer(const Hint& hint) override { known.push_back(hint); }
  void make_room() override { ++rooms_made; }
  Counters<ArpCount> counts() const override { return {}; }

  Listener listener;
  Mode mode = Mode::pass;
  bool refusing = false;
  bool peers_reply = true;
  bool hint_wanted = false;
  int rooms_made = 0;
  std::vector<Packet> sent;
  std::vector<Packet> tests;
  std::map<std::string, Duration> watched;
  std::set<std::string> replied;
  std::vector<Address> forgotten;
  std::vector<Hint> known{{ip("10.0.0.2"), port_number(2)}};
};

}  // namespace acmd::arp
