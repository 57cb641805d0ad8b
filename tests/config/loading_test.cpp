// Opening files, finding them, and reloading.
#include <sys/stat.h>

#include "config/configuration.h"
#include "tests/config/support.h"

namespace acmd {
namespace {

std::string error_with(TextSource source, uint64_t max_size = 1 << 20) {
  TextFile file{std::move(source), max_size};
  while (file.next_line()) {
  }
  return said(file.take_diagnostics());
}

TEST(TextFile, RefusesWhatIsNoRegularFile) {
  const TempDirectory directory;
  const std::string pipe = directory.path() + "/pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_EQ(error_with(TextSource::file(pipe)), "error: " + pipe + ": this is a pipe, not a regular file\n");
  EXPECT_TRUE(mentions(error_with(TextSource::file(directory.path())), "this is a directory"));
  EXPECT_TRUE(mentions(error_with(TextSource::file("/dev/zero")), "this is a device"));
  EXPECT_TRUE(mentions(error_with(TextSource::file(pipe + "x")), "cannot open it: No such file"));
}

TEST(TextFile, RefusesALargeFileBeforeReadingIt) {
  const TempDirectory directory;
  const std::string path = directory.write("large", "first\n");
  std::filesystem::resize_file(path, (1 << 20) + 1);
  EXPECT_EQ(error_with(TextSource::file(path)),
            "error: " + path + ": the file is larger than the limit of 1 MiB\n");
}

TEST(TextFile, RefusesALineOnlyPastTheLimit) {
  const std::string longest(TextFile::kMaxLine, 'x');
  EXPECT_EQ(error_with(TextSource::memory("f", longest + "\r\n" + longest)), "");
  EXPECT_EQ(error_with(TextSource::memory("f", "a\n" + longest + "x\nb\n")),
            "error: f:2: the line is longer than the limit of 8192 bytes\n");
  EXPECT_TRUE(
      mentions(error_with(TextSource::memory("f", std::string(500'000, 'x'))), "f:1: the line is longer"));
}

TEST(TextFile, NamesUtf16) {
  using namespace std::string_view_literals;
  EXPECT_TRUE(mentions(error_with(TextSource::memory("f", "\xFF\xFE#\0\n\0"sv)), "UTF-16"));
}

TEST(TextFile, CountsLinesWhereverItsBufferEnds) {
  for (size_t shift = 0; shift < 4; ++shift) {
    std::string text(shift, ' ');
    for (int i = 0; i < 20'000; ++i) text += "ab\r\n";
    TextFile file{TextSource::memory("f", text), 1 << 20};
    size_t lines = 0;
    while (file.next_line() == "ab") ++lines;
    EXPECT_EQ(lines, 20'000U);
    EXPECT_EQ(file.line_number(), 20'000U);
  }
}

TEST(TextFile, ManyWarningsAreCountedAndHideNoError) {
  std::string text;
  for (int i = 0; i < 100; ++i) text += "nonsense 1\n";
  const auto parsed = options_from(text + "retries x\n");
  EXPECT_EQ(parsed.diagnostics.size(), TextFile::kMaxDiagnostics + 2);
  EXPECT_TRUE(mentions(said(parsed.diagnostics), "error: opts:101: "));
  EXPECT_TRUE(mentions(said(parsed.diagnostics), "warning: opts: 80 more warnings are not shown"));
}

TEST(Loading, NeedsNoFile) {
  const TempDirectory directory;
  const auto loaded = load_configuration({.directory = directory.path()});
  EXPECT_EQ(said(loaded.diagnostics), "");
  EXPECT_EQ(loaded.value.options, Options{});
  EXPECT_FALSE(loaded.value.addresses || loaded.value.option_file || loaded.value.address_file);
}

TEST(Loading, TakesIbacmsNamesBeforeTheOriginalOnes) {
  const TempDirectory directory;
  directory.write("acm_opts.cfg", "retries 5\n");
  const std::string addresses = directory.write("acm_addr.cfg", "node1 mlx5_0 1 default\n");
  EXPECT_EQ(load_configuration({.directory = directory.path()}).value.options.resolve.retries, 5U);

  directory.write("ibacm_opts.cfg", "retries 6\n");
  const auto loaded = load_configuration({.directory = directory.path()});
  EXPECT_EQ(loaded.value.options.resolve.retries, 6U);
  EXPECT_EQ(loaded.value.address_file, addresses);
  EXPECT_TRUE(loaded.ok());
  EXPECT_TRUE(
      mentions(said(loaded.diagnostics), "acm_opts.cfg: it is not read, since ibacm_opts.cfg exists"));
}

TEST(Loading, ANamedFileOrABrokenLinkMustLeadSomewhere) {
  const TempDirectory directory;
  const std::string missing = directory.path() + "/missing";
  EXPECT_FALSE(load_configuration({.option_file = missing, .directory = directory.path()}).ok());
  EXPECT_FALSE(load_configuration({.address_file = missing, .directory = directory.path()}).ok());
  std::filesystem::create_symlink(missing, directory.path() + "/ibacm_opts.cfg");
  EXPECT_FALSE(load_configuration({.directory = directory.path()}).ok());
}

TEST(Loading, AnEmptyAddressFileIsNotAMissingOne) {
  const TempDirectory directory;
  directory.write("ibacm_addr.cfg", "# node1 mlx5_0 1 default");
  const auto loaded = load_configuration({.directory = directory.path()});
  EXPECT_EQ(loaded.value.addresses, std::vector<AddressEntry>{});
  EXPECT_TRUE(said(loaded.diagnostics).starts_with("note: "));
}

TEST(Loading, TheOriginalPackagesAddressFileOfCommentsCountsAsAbsent) {
  const TempDirectory directory;
  for (const std::string& text : as_people_save("# Addresses\n#\n# node31 ibv_device0 1 default\n")) {
    directory.write("acm_addr.cfg", text);
    const auto loaded = load_configuration({.directory = directory.path()});
    EXPECT_FALSE(loaded.value.addresses || loaded.value.address_file);
    EXPECT_EQ(said(loaded.diagnostics), "");
  }
  directory.write("acm_addr.cfg", "node1 mlx5_0\n");
  EXPECT_TRUE(
      mentions(said(load_configuration({.directory = directory.path()}).diagnostics), "acm_addr.cfg:1"));
}

TEST(Loading, TheOptionFolderFollowsTheOptionFileInTheOrderOfItsNames) {
  const TempDirectory directory;
  std::filesystem::create_directory(directory.path() + "/acmd.conf.d");
  const std::string last = directory.write("acmd.conf.d/20-node.conf", "retries 7\nfabric_map_http yes");
  EXPECT_EQ(load_configuration({.directory = directory.path()}).value.options.resolve.retries, 7U);

  directory.write("ibacm_opts.cfg", "retries 1\nlog_level 1\nfabric_map http://one\n");
  directory.write("acmd.conf.d/10-site.conf", "retries 5\nfabric_map https://two\n");
  for (const std::string left_over : {"30-old.conf~", ".30-new.conf", "30.conf.rpmsave"})
    directory.write("acmd.conf.d/" + left_over, "retries many\n");
  const auto loaded = load_configuration({.directory = directory.path()});
  EXPECT_EQ(said(loaded.diagnostics), "");
  EXPECT_EQ(loaded.value.options.resolve.retries, 7U);
  EXPECT_EQ(loaded.value.place_of("retries"), last + ":1");
  EXPECT_EQ(loaded.value.options.log_level, 1U);
  EXPECT_EQ(loaded.value.options.fabric_map.size(), 2U);
}

TEST(Loading, MistakesInTheOptionFolderAreNamed) {
  const TempDirectory directory;
  const auto complaints = [&] {
    return said(load_configuration({.directory = directory.path()}).diagnostics);
  };
  const std::string folder = directory.write("acmd.conf.d", "retries 1\n");
  EXPECT_TRUE(mentions(complaints(), "acmd.conf.d: cannot read it"));
  std::filesystem::remove(folder);
  std::filesystem::create_directory(folder);
  directory.write("acmd.conf.d/site.cfg", "retries 1\n");
  directory.write("acmd.conf.d/site.conf", "\nretries many\n");
  EXPECT_TRUE(mentions(complaints(), "site.cfg: it is not read"));
  EXPECT_TRUE(mentions(complaints(), "site.conf:2: retries cannot be"));
  for (size_t i = 0; i < kMaxFilesInOptionFolder; ++i)
    directory.write(fmt::format("acmd.conf.d/{}.conf", i), "");
  EXPECT_TRUE(mentions(complaints(), "past the limit of 256 files"));
}

TEST(Loading, AnAddressFileEndsWithAnErrorAtItsLimit) {
  const TempDirectory directory;
  std::string text;
  for (int i = 0; i < 4096; ++i) text += fmt::format("h{} mlx5_0 1 default\n", i);
  directory.write("ibacm_addr.cfg", text);
  EXPECT_TRUE(load_configuration({.directory = directory.path()}).ok());
  directory.write("ibacm_addr.cfg", text + text);
  const auto loaded = load_configuration({.directory = directory.path()});
  EXPECT_FALSE(loaded.ok());
  EXPECT_TRUE(mentions(said(loaded.diagnostics), ":4097: the file is past the limit of 4096 addresses"));
}

TEST(Loading, ChecksOnlyThePreloadFilesThatAreInUse) {
  const TempDirectory directory;
  Options options{.addr_data_file = directory.write("hosts", "node1\n"),
                  .route_data_file = directory.path() + "/x"};
  EXPECT_EQ(said(check_preload_files(options)), "");
  options.addr_preload = AddressPreload::acm_hosts;
  options.route_preload = RoutePreload::opensm_full_v1;
  EXPECT_TRUE(mentions(said(check_preload_files(options)), "/hosts:1: expected"));
  EXPECT_TRUE(mentions(said(check_preload_files(options)), "/x: cannot open it"));
}

Configuration configured(std::string_view text) {
  OptionFile file = options_from(text).value;
  return {std::move(file.options), std::move(file.places)};
}

std::string shown(const Configuration& config, std::string_view name) {
  for (const Setting& setting : config.settings()) {
    if (setting.name == name) return setting.value + " from " + setting.source;
  }
  return "missing";
}

TEST(Settings, SayWhereEachValueCameFrom) {
  const Configuration config =
      configured("retries 2\nqos_service_ids 1-2\nqos_service_ids 3\nroute_refresh .5\nlog_file /\x1b");
  EXPECT_EQ(shown(config, "retries"), "2 from opts:1");
  EXPECT_EQ(shown(config, "timeout"), "2000 from default");
  EXPECT_EQ(shown(config, "sa_depth"), "unset (adapts to the SA) from default");
  EXPECT_EQ(shown(config, "qos_service_ids"), "0x1-0x2, 0x3 from opts:2, opts:3");
  EXPECT_EQ(shown(config, "route_refresh"), "0.5 from opts:4");
  EXPECT_EQ(shown(config, "log_file"), "/\\x1b from opts:5");
}

// The values that ibacm's `ib_acme -O` writes, and its RPM installs.
TEST(Settings, IbacmsPackagedFileResolvesAndServesAsNoFileDoes) {
  Options options = configured(
                        "log_file /var/log/ibacm.log\nlog_level 0\numad_debug_level 0\nlock_file "
                        "/run/ibacm.pid\naddr_prot acm\n"
                        "addr_timeout 1440\nroute_prot sa\nroute_timeout -1\nloopback_prot "
                        "local\nserver_port 6125\nserver_mode unix\n"
                        "acme_plus_kernel_only no\ntimeout 2000\nretries 2\nresolve_depth 1\nsa_depth "
                        "1\nsend_depth 1\nrecv_depth 1024\n"
                        "min_mtu 2048\nmin_rate 10\nroute_preload none\naddr_preload none\n")
                        .options;
  EXPECT_FALSE(options.tcp_service());
  options.log_file = options.lock_file = std::nullopt;
  options.server_mode.reset();
  options.server_port.reset();
  EXPECT_TRUE(options == Options{});
}

TEST(Settings, OneRequestAtATimeHasASpellingOfItsOwn) {
  EXPECT_EQ(configured("sa_depth 1!").options.resolve.sa_depth, 1U);
  EXPECT_EQ(shown(configured("sa_depth 1!"), "sa_depth"), "1! from opts:1");
  EXPECT_TRUE(
      mentions(said(read_option_file(TextSource::memory("opts", "sa_depth 1")).diagnostics), "write 1!"));
}

using Names = std::vector<std::string_view>;

TEST(Reload, KeepsWhatNeedsARestartAndNamesIt) {
  const Configuration fresh = configured("retries 9\nmetrics_listen 9125\nserver_mode open\n");
  const Reload reload = plan_reload(configured("server_mode loop\nsa_depth 2\n"), fresh);
  EXPECT_EQ(reload.changed, (Names{"retries", "sa_depth"}));
  EXPECT_EQ(reload.need_restart, (Names{"metrics_listen", "server_mode"}));
  EXPECT_EQ(shown(reload.in_force, "retries"), "9 from opts:1");
  EXPECT_EQ(shown(reload.in_force, "server_mode"), "loop from opts:1");
  EXPECT_EQ(shown(reload.in_force, "metrics_listen"), "off from default");
  EXPECT_EQ(plan_reload(reload.in_force, fresh).need_restart, reload.need_restart);
}

TEST(Reload, SpellingOutTheDefaultsChangesNothing) {
  const Reload reload = plan_reload({}, configured(default_option_file_text()));
  EXPECT_EQ(reload.changed, Names{});
  EXPECT_EQ(reload.need_restart, Names{});
}

}  // namespace
}  // namespace acmd
