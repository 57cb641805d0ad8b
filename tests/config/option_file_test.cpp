#include "config/words.h"
#include "tests/config/support.h"

namespace acmd {
namespace {

Options clean_options(std::string_view text) {
  const auto parsed = options_from(text);
  EXPECT_EQ(said(parsed.diagnostics), "") << text;
  return parsed.value.options;
}

// No option is at its default, but for addr_prot, which has one value.
const std::string kEveryOption = R"(log_file /var/log/acm#1.log
log_level 2
lock_file /var/lock/ibacm.pid
umad_debug_level 3
metrics_listen [::1]:9125
server_mode open
server_port 7000
librdmacm socket
acme_plus_kernel_only yes
addr_prot acm
addr_fallback sa
addr_timeout -1
addr_preload acm_hosts
addr_data_file /srv/hosts
support_ips_in_addr_cfg 0
route_prot acm
loopback_prot none
route_timeout 60
route_refresh 0.25
route_preload opensm_full_v1
route_data_file /srv/routes
table_fetch no
sa_traps yes
fabric_map HTTP://one:80/map, /srv/map
fabric_map_ca /srv/ca.pem
fabric_map_http yes
raise_neighbour_limits no
arp_steering yes
qos_service_ids 0x1061144 10-20
qos_unhinted answer
observe_only yes
audit_interval 5
timeout 500
retries 0
resolve_depth 8
sa_depth 4
send_depth 16
recv_depth 64
min_mtu 4096
min_rate 56
mcast_access_group rdma
mcast_user_pkeys alice 0x8001 2
provider ibacmp 0xFE80000000000000
provider_lib_path /usr/lib/ibacm
)";

TEST(OptionFile, EachOptionSetsItsOwnField) {
  const Options expected{
      .resolve = {.route_prot = RouteProtocol::acm,
                  .loopback_prot = LoopbackProtocol::none,
                  .timeout = 500ms,
                  .retries = 0,
                  .resolve_depth = 8,
                  .sa_depth = 4,
                  .send_depth = 16,
                  .recv_depth = 64,
                  .min_mtu = Mtu{5},
                  .min_rate = Rate{12},
                  .addr_timeout = std::nullopt,
                  .route_timeout = 1h,
                  .route_refresh = 15s,
                  .addr_fallback = {.neighbour = false, .sa = true},
                  .sa_traps = true,
                  .table_fetch = false,
                  .qos_service_ids = std::vector<ServiceIdRange>{{0x1061144, 0x1061144}, {10, 20}},
                  .qos_unhinted = UnhintedPolicy::answer,
                  .observe_only = true,
                  .audit_interval = 5min},
      .log_file = "/var/log/acm#1.log",
      .log_level = 2,
      .lock_file = "/var/lock/ibacm.pid",
      .server_mode = ServerMode::open,
      .server_port = 7000,
      .librdmacm = LibrdmacmWay::socket,
      .acme_plus_kernel_only = true,
      .support_ips_in_addr_cfg = false,
      .umad_debug_level = 3,
      .addr_preload = AddressPreload::acm_hosts,
      .addr_data_file = "/srv/hosts",
      .route_preload = RoutePreload::opensm_full_v1,
      .route_data_file = "/srv/routes",
      .fabric_map = {"http://one:80/map", "/srv/map"},
      .fabric_map_http = true,
      .fabric_map_ca = "/srv/ca.pem",
      .raise_neighbour_limits = false,
      .arp_steering = true,
      .mcast_access_group = Account{"rdma", 44},
      .mcast_user_pkeys = {{{"alice", 1000}, {PKey{0x8001}, PKey{0x8002}}}},
      .metrics_listen = ListenAddress{address("::1"), 9125},
      .provider_lib_path = "/usr/lib/ibacm",
      .providers = {{"ibacmp", 0xFE80000000000000}}};
  EXPECT_EQ(clean_options(kEveryOption), expected);
  EXPECT_EQ(options_from(kEveryOption).value.places.size(), option_table().size());
}

TEST(OptionFile, ReadsTheSameHoweverItIsSaved) {
  const OptionFile clean = options_from(kEveryOption).value;
  for (const std::string& text : as_people_save(kEveryOption)) {
    EXPECT_EQ(clean_options(text), clean.options) << text;
    EXPECT_EQ(options_from(text).value.places, clean.places) << text;
  }
}

TEST(OptionFile, WhatIsShownReadsBackAndWhatIsCopiedIsAll) {
  const Options options = clean_options(kEveryOption);
  std::string text;
  Options copy;
  for (const OptionSpec& spec : option_table()) {
    for (const std::string& line : spec.value.show(options)) text += fmt::format("{} {}\n", spec.name, line);
    spec.value.copy(copy, options);
  }
  EXPECT_EQ(clean_options(text), options);
  EXPECT_EQ(copy, options);
}

TEST(OptionFile, RefusesAMapThatNothingVouchesFor) {
  for (const char* location : {"http://one", "ftp://one", "map", "https://", "https://me:secret@one", ","}) {
    const auto parsed = options_from(fmt::format("fabric_map {}", location));
    EXPECT_FALSE(parsed.ok()) << location;
    EXPECT_TRUE(parsed.value.options.fabric_map.empty()) << location;
    EXPECT_FALSE(mentions(said(parsed.diagnostics), "secret"));
  }
}

TEST(OptionFile, OtherSpellingsMeanTheSame) {
  for (const auto& [typed, plain] : std::initializer_list<std::pair<const char*, const char*>>{
           {"ROUTE_PROT Acm", "route_prot acm"},
           {"log_file STDERR", "log_file stderr"},
           {"log_level 31", "log_level 2"},
           {"timeout 0100#short", "timeout 100"},
           {"acme_plus_kernel_only TRUE", "acme_plus_kernel_only yes"},
           {"acme_plus_kernel_only 2", "acme_plus_kernel_only yes"},
           {"route_preload full_opensm_v1", "route_preload opensm_full_v1"},
           {"addr_preload no", ""},
           {"addr_timeout 2147483647", "addr_timeout -1"},
           {"min_rate 2", "min_rate 2.5"},
           {"min_rate 100G", "min_rate 100"},
           {"addr_fallback sa,neigh", "addr_fallback neigh sa"},
           {"addr_fallback both", "addr_fallback neigh sa"},
           {"metrics_listen 9125", "metrics_listen 127.0.0.1:9125"},
           {"metrics_listen localhost:9125", "metrics_listen 127.0.0.1:9125"},
           {"metrics_listen off", ""},
           {"qos_service_ids 1, 2-3\nqos_service_ids 0x10", "qos_service_ids 1 2-3 16"},
           {"mcast_user_pkeys alice 1\nmcast_user_pkeys 1000 0x8001,2",
            "mcast_user_pkeys alice 8001 8002"}}) {
    EXPECT_EQ(clean_options(typed), clean_options(plain)) << typed;
  }
}

TEST(OptionFile, NoServiceIdsIsNotTheSameAsUnset) {
  EXPECT_EQ(clean_options("").resolve.qos_service_ids, std::nullopt);
  EXPECT_EQ(clean_options("qos_service_ids none").resolve.qos_service_ids, std::vector<ServiceIdRange>{});
  EXPECT_FALSE(options_from("qos_service_ids none\nqos_service_ids 1").ok());
  EXPECT_FALSE(options_from("qos_service_ids 1\nqos_service_ids none").ok());
}

TEST(OptionFile, ABadValueIsAnErrorThatNamesTheCause) {
  for (const auto& [line, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"route_prot as", "route_prot cannot be 'as'; it takes sa or acm"},
           {"retries", "retries has no value; it takes a whole number from 0 to 1000"},
           {"retries # 3", "has no value"},
           {"retries -1", "from 0 to 1000"},
           {"retries 0x10", "cannot be '0x10'"},
           {"sa_depth 0", "from 1 to 65536"},
           {"server_port 65536", "from 1 to 65535"},
           {"timeout 2s", "milliseconds"},
           {"timeout 2 s", "cannot be '2 s'"},
           {"timeout 2,000", "cannot be '2,000'"},
           {"timeout 99999999999999999999", "milliseconds"},
           {"timeout=2000", "write a blank between name and value, not '='"},
           {"log_file = stderr", "not '='"},
           {"timeout: 2000", "not ':'"},
           {"log_file \"/tmp/log\"", "without quotes"},
           {"log_file /tmp/my log", "a path with no blanks"},
           {"lock_file ~/acmd.pid", "'~' is not expanded"},
           {"route_refresh 0", "above zero"},
           {"route_refresh 0,5", "such as 10 or 0.5"},
           {"route_timeout -2", "-1 for never"},
           {"route_timeout nan", "-1 for never"},
           {"min_mtu 1500", "256, 512, 1024, 2048 or 4096"},
           {"min_rate 11", "2.5, 5, 10, 14"},
           {"sa_traps maybe", "yes or no"},
           {"addr_fallback none sa", "cannot be 'none sa'"},
           {"qos_service_ids 1 9-3", "runs backwards"},
           {"qos_service_ids 0000000001061144", "ambiguous"},
           {"mcast_access_group rmda", "no group 'rmda'"},
           {"mcast_user_pkeys bob 1", "no user 'bob'"},
           {"mcast_user_pkeys alice", "and then P_Keys"},
           {"mcast_user_pkeys alice 1 32769", "hexadecimal"},
           {"metrics_listen :9125", "IPV4:PORT"},
           {"metrics_listen ::1:9125", "[IPV6]:PORT"},
           {"provider ibacmp", "default or a subnet prefix"},
           {"route_prot \x1b[2J", "'\\x1b[2J'"}}) {
    const auto parsed = options_from(std::string{"# A comment.\n"} + line);
    EXPECT_TRUE(said(parsed.diagnostics).starts_with("error: opts:2: ")) << line;
    EXPECT_TRUE(mentions(said(parsed.diagnostics), cause));
    EXPECT_EQ(parsed.value.options, Options{}) << line;
  }
}

TEST(OptionFile, AnUnknownOptionIsAWarningAndTheRestCounts) {
  const auto parsed = options_from("retrys 5\nacm_mode ssa\nSA-Depth 4\nretries 7\n");
  EXPECT_EQ(said(parsed.diagnostics),
            "warning: opts:1: unknown option 'retrys' is ignored; did you mean 'retries'?\n"
            "warning: opts:2: unknown option 'acm_mode' is ignored\n"
            "warning: opts:3: unknown option 'SA-Depth' is ignored; did you mean 'sa_depth'?\n");
  EXPECT_EQ(parsed.value.options.resolve.retries, 7U);
}

TEST(OptionFile, TheLastLineCounts) {
  const auto parsed = options_from("retries 5\nretries 6\n");
  EXPECT_EQ(said(parsed.diagnostics), "note: opts:2: retries is set again; this line replaces opts:1\n");
  EXPECT_EQ(parsed.value.options.resolve.retries, 6U);
  EXPECT_EQ(parsed.value.places.at("retries"), std::vector<std::string>{"opts:2"});
}

TEST(OptionFile, WarnsWhereIbacmWouldJoinAnotherGroup) {
  for (const unsigned gbps : {28U, 50U, 400U, 600U, 800U, 1200U}) {
    const auto parsed = options_from(fmt::format("min_rate {}", gbps));
    EXPECT_TRUE(mentions(said(parsed.diagnostics),
                         fmt::format("warning: opts:1: min_rate: ibacm reads '{}' as 10", gbps)));
    EXPECT_EQ(parsed.value.options.resolve.min_rate.mbps(), gbps * 1000);
  }
  for (const unsigned gbps :
       {5U, 10U, 14U, 20U, 25U, 30U, 40U, 56U, 60U, 80U, 100U, 112U, 120U, 168U, 200U, 300U}) {
    EXPECT_EQ(clean_options(fmt::format("min_rate {}", gbps)).resolve.min_rate.mbps(), gbps * 1000);
  }
  EXPECT_TRUE(mentions(said(options_from("min_mtu 4k").diagnostics), "ibacm reads '4k' as 2048"));
}

TEST(OptionFile, WarnsOfARelativePath) {
  for (const char* line : {"log_file syslog", "lock_file none", "addr_data_file ibacm_hosts.data"}) {
    const std::string text = said(options_from(line).diagnostics);
    EXPECT_TRUE(text.starts_with("warning: opts:1: ")) << line;
    EXPECT_TRUE(mentions(text, "working directory"));
  }
}

TEST(OptionFile, SaysThatAnotherProviderIsNotLoaded) {
  const auto parsed = options_from("provider ibacmp default\nprovider dsap 0xFE80000000000000\n");
  EXPECT_TRUE(
      said(parsed.diagnostics).starts_with("warning: opts:2: provider: the plug-in 'dsap' is not loaded"));
  EXPECT_TRUE(parsed.ok());
}

TEST(OptionFile, RefusesAListPastItsLimit) {
  std::string text;
  for (int id = 1; id <= 1024; ++id) text += fmt::format("qos_service_ids {}\n", id);
  EXPECT_TRUE(options_from(text).ok());
  EXPECT_TRUE(mentions(said(options_from(text + "qos_service_ids 9").diagnostics), "limit of 1024"));
}

TEST(OptionFile, ModeAndPortDecideOnTcp) {
  const auto tcp = [](std::string_view text) { return clean_options(text).tcp_service(); };
  EXPECT_EQ(tcp(""), std::nullopt);
  EXPECT_EQ(tcp("server_mode unix\nserver_port 7000"), std::nullopt);
  EXPECT_EQ(tcp("server_port 7000"), (TcpService{.port = 7000, .all_addresses = false, .published = false}));
  EXPECT_EQ(tcp("server_mode loop"), (TcpService{.port = 6125, .all_addresses = false, .published = true}));
  EXPECT_EQ(tcp("server_mode open"), (TcpService{.port = 6125, .all_addresses = true, .published = true}));
}

TEST(OptionFile, LooksUpAccountsInTheSystem) {
  const auto parsed =
      read_option_file(TextSource::memory("opts", "mcast_access_group root\nmcast_user_pkeys root 1"));
  EXPECT_EQ(parsed.value.options.mcast_access_group, (Account{"root", 0}));
  EXPECT_EQ(said(parsed.diagnostics), "");
  EXPECT_FALSE(read_option_file(TextSource::memory("opts", "mcast_access_group no-such-group")).ok());
}

TEST(GeneratedOptionFile, ChangesNothing) {
  Options options = clean_options(default_option_file_text());
  EXPECT_EQ(options.tcp_service(), std::nullopt);
  options.server_mode.reset();
  options.server_port.reset();
  EXPECT_EQ(options, Options{});
}

TEST(GeneratedOptionFile, HasAValidLineForEachOption) {
  std::string text = default_option_file_text();
  for (const OptionSpec& spec : option_table()) {
    text = replaced(text, fmt::format(".\n# {} ", spec.name), fmt::format(".\n{} ", spec.name));
  }
  const auto parsed = options_from(text);
  EXPECT_EQ(said(parsed.diagnostics), "");
  EXPECT_EQ(parsed.value.places.size(), option_table().size());
}

// ibacm reads 119 bytes at a time, and knows a comment only by the first of them.
TEST(GeneratedOptionFile, SuitsIbacm) {
  const std::string text = default_option_file_text();
  for (const std::string_view line : split_at(text, '\n')) {
    EXPECT_LT(line.size(), 118U) << line;
    if (line.empty() || line.starts_with('#')) continue;
    const auto words = split_words(line);
    ASSERT_EQ(words.size(), 2U) << line;
    EXPECT_EQ(find_option(words[0])->origin, OptionSpec::Origin::ibacm) << line;
  }
}

}  // namespace
}  // namespace acmd
