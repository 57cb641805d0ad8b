// The values of the option file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "ib/address.h"
#include "ib/ids.h"
#include "ib/units.h"

namespace acmd {

enum class RouteProtocol : uint8_t { sa, acm };
enum class LoopbackProtocol : uint8_t { none, local };
enum class UnhintedPolicy : uint8_t { decline, answer };

struct AddressFallback {
  bool operator==(const AddressFallback&) const = default;

  bool neighbour = true;
  bool sa = false;
};

struct ServiceIdRange {
  bool contains(uint64_t id) const { return first <= id && id <= last; }
  bool operator==(const ServiceIdRange&) const = default;

  uint64_t first = 0;
  uint64_t last = 0;
};

// The options that steer resolution. An empty time means "never".
struct ResolveOptions {
  bool operator==(const ResolveOptions&) const = default;

  RouteProtocol route_prot = RouteProtocol::sa;
  LoopbackProtocol loopback_prot = LoopbackProtocol::local;
  Duration timeout = 2s;
  unsigned retries = 2;
  unsigned resolve_depth = 1;
  std::optional<unsigned> sa_depth;  // Unset, the window adapts.
  unsigned send_depth = 1;
  unsigned recv_depth = 1024;
  Mtu min_mtu{4};    // 2048
  Rate min_rate{3};  // 10 Gb/s
  std::optional<Duration> addr_timeout = 1440min;
  std::optional<Duration> route_timeout;
  std::optional<Duration> route_refresh = 1min;
  AddressFallback addr_fallback;
  bool sa_traps = false;
  bool table_fetch = true;
  // The service IDs that the QoS policy tells apart. Unset, it may tell any apart.
  std::optional<std::vector<ServiceIdRange>> qos_service_ids;
  UnhintedPolicy qos_unhinted = UnhintedPolicy::decline;
  bool observe_only = false;
  std::optional<Duration> audit_interval = 10min;
};

enum class ServerMode : uint8_t { unix_only, loop, open };
enum class LibrdmacmWay : uint8_t { automatic, kernel, socket };
enum class AddressPreload : uint8_t { none, acm_hosts };
enum class RoutePreload : uint8_t { none, opensm_full_v1 };

// How clients are served over TCP.
struct TcpService {
  static constexpr uint16_t kDefaultPort = 6125;

  bool operator==(const TcpService&) const = default;

  uint16_t port = kDefaultPort;
  bool all_addresses = false;  // Else loopback only.
  bool published = false;      // Whether to write the port file, which makes librdmacm prefer TCP.
};

struct ListenAddress {
  // "127.0.0.1:9125" or "[::1]:9125".
  std::string to_string() const;
  bool operator==(const ListenAddress&) const = default;

  Address address;  // IPv4 or IPv6.
  uint16_t port = 0;
};

// A user or a group of the system.
struct Account {
  bool operator==(const Account&) const = default;

  std::string name;  // As the file has it: a name or a number.
  uint32_t id = 0;
};

// The only partitions in which a user may join groups.
struct UserPartitions {
  bool operator==(const UserPartitions&) const = default;

  Account user;
  std::vector<PKey> pkeys;  // With the top bit set.
};

struct ProviderLine {
  bool operator==(const ProviderLine&) const = default;

  std::string name;
  std::optional<uint64_t> subnet_prefix;  // Empty for "default".
};

struct Options {
  static constexpr const char* kDefaultLogFile = "/var/log/ibacm.log";

  // What server_mode and server_port come to. Empty for no TCP.
  std::optional<TcpService> tcp_service() const;
  bool operator==(const Options&) const = default;

  ResolveOptions resolve;

  // "stdout", "stderr" or a path. Unset: the journal under systemd, else kDefaultLogFile.
  std::optional<std::string> log_file;
  unsigned log_level = 0;                // 0 to 2.
  std::optional<std::string> lock_file;  // Unset: ibacm.pid in the run directory.
  std::optional<ServerMode> server_mode;
  std::optional<uint16_t> server_port;
  LibrdmacmWay librdmacm = LibrdmacmWay::automatic;
  bool acme_plus_kernel_only = false;
  bool support_ips_in_addr_cfg = true;
  unsigned umad_debug_level = 0;

  AddressPreload addr_preload = AddressPreload::none;
  std::string addr_data_file = "/etc/rdma/ibacm_hosts.data";
  RoutePreload route_preload = RoutePreload::none;
  std::string route_data_file = "/etc/rdma/ibacm_route.data";

  std::vector<std::string> fabric_map;  // As the file has it. Empty is `auto`.
  bool fabric_map_http = false;
  std::optional<std::string> fabric_map_ca;

  bool raise_neighbour_limits = true;
  bool arp_steering = false;

  std::optional<Account> mcast_access_group;
  std::vector<UserPartitions> mcast_user_pkeys;  // One for each user. Those not listed may use any.
  std::optional<ListenAddress> metrics_listen;

  // Only shown: acmd loads no plug-ins.
  std::optional<std::string> provider_lib_path;
  std::vector<ProviderLine> providers;
};

}  // namespace acmd
