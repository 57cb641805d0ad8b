// The fuzz targets. Each takes any bytes, and throws where the code under test breaks one of its rules.
#pragma once

#include <array>
#include <string_view>

#include "base/bytes.h"

namespace acmd::fuzz {

// Files and text.
void option_file(Bytes input);
void address_file(Bytes input);
void hosts_file(Bytes input);
void route_file(Bytes input);
void host_list(Bytes input);
void sm_options(Bytes input);

// Codecs.
void client_request(Bytes input);
void client_reply(Bytes input);
void peer_message(Bytes input);
void sa_message(Bytes input);
void netlink(Bytes input);
void control_request(Bytes input);
void map_file(Bytes input);
void map_contents(Bytes input);
void map_offer(Bytes input);
void map_site(Bytes input);
void hint_file(Bytes input);

// The logic behind them. The input is a script of events.
void members(Bytes input);
void resolver(Bytes input);

struct Target {
  std::string_view name;  // Also that of its folder in tests/fuzz/corpus.
  void (*run)(Bytes input);
};

inline constexpr auto kTargets = std::to_array<Target>({
    {"option_file", option_file},
    {"address_file", address_file},
    {"hosts_file", hosts_file},
    {"route_file", route_file},
    {"host_list", host_list},
    {"client_request", client_request},
    {"client_reply", client_reply},
    {"peer_message", peer_message},
    {"sa_message", sa_message},
    {"netlink", netlink},
    {"control_request", control_request},
    {"map_file", map_file},
    {"map_contents", map_contents},
    {"map_offer", map_offer},
    {"map_site", map_site},
    {"hint_file", hint_file},
    {"sm_options", sm_options},
    {"members", members},
    {"resolver", resolver},
});

}  // namespace acmd::fuzz
