#include "opensm/finder.h"

#include <fstream>

#include "tests/io/fixture.h"

namespace acmd::opensm {
namespace {

class SmHost : public IoTest {
 protected:
  SmHost() {
    write("proc/self/mountinfo", "20 1 8:1 / / rw\n");
    boot_in(1h);
  }

  void boot_in(std::chrono::seconds time) const {
    write("proc/stat", fmt::format("btime {}\n", std::time(nullptr) + time.count()));
  }
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path{path(name)}.parent_path());
    std::ofstream{path(name)} << text;
  }
  void start(int pid, std::string command, const std::string& root = "8:1", int threads = 9) {
    std::ranges::replace(command, ' ', '\0');
    write(fmt::format("proc/{}/cmdline", pid), command + '\0');
    write(fmt::format("proc/{}/stat", pid),
          fmt::format("{} (opensm) S 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 {} 1 {} 3", pid, threads, ++ticks_));
    write(fmt::format("proc/{}/mountinfo", pid), fmt::format("20 1 {} / / rw\n", root));
  }
  Configuration find() { return finder_.find({0x11}); }

 private:
  Finder finder_{folder};
  int ticks_ = 0;
};

TEST(SmOptions, TakesEachSpellingThatOpenSmDoes) {
  for (std::string words : {"-F /c -Y /p", "--config /c --qos_policy_file /p", "-conf=/c --qos_p=/p",
                            "-BF/c -QY /p", "-guid_routing_order_file x --qos --console off -F /c -Y /p"}) {
    std::ranges::replace(words.insert(0, "opensm "), ' ', '\0');
    EXPECT_EQ(Options::from_arguments(words), (Options{"/c", "/p"})) << printable(words);
  }
  EXPECT_EQ(Options::from_file("# sa_key 5\n sa_key\t0x10 # x\r\nqos_policy_file \"/a b\"\nguid 010\n"),
            (Options{{}, "/a b", 16, Guid{8}}));
}

TEST_F(SmHost, DebiansPackageHasTheDefaultKeyAndNoPolicyUntilOneIsWritten) {
  EXPECT_TRUE(fails_with(find().sa_key, "no process"));
  start(7, "/usr/sbin/opensm --guid 0x11 --log_file /var/log/opensm.log");
  EXPECT_EQ(find().sa_key, 1U);
  EXPECT_EQ(find().policy_file, "");
  write("etc/opensm/qos-policy.conf", "");
  EXPECT_EQ(find().policy_file, path("etc/opensm/qos-policy.conf"));
  write("etc/rdma/qos-policy.conf", "");
  EXPECT_TRUE(fails_with(find().policy_file, "may use"));
}

TEST_F(SmHost, TakesTheSmOfItsOwnPort) {
  write("etc/rdma/opensm.conf.0", "guid 0x10\nsa_key 2\n");
  write("etc/rdma/opensm.conf.1", "guid 0x11\nsa_key 3\nqos_policy_file /srv/p\n");
  write("srv/p", "");
  start(7, "/usr/sbin/opensm -F /etc/rdma/opensm.conf.0");
  start(8, "/usr/sbin/opensm -F /etc/rdma/opensm.conf.1");
  EXPECT_EQ(find().sa_key, 3U);
  EXPECT_EQ(find().policy_file, path("srv/p"));
  write("etc/rdma/opensm.conf.1", "guid 0x11\nsa_key 4\nqos_policy_file /srv/not-loaded\n");
  EXPECT_EQ(find().sa_key, 4U);
  EXPECT_EQ(find().policy_file, path("srv/p"));
}

TEST_F(SmHost, KnowsAnEngineThatChoosesSlsEvenAsAFallback) {
  write("etc/opensm/opensm.conf", "routing_engine ftree,lash\n");
  start(7, "/usr/sbin/opensm");
  EXPECT_TRUE(find().engine_chooses_sls);
  start(7, "/usr/sbin/opensm -R updn,sssp");
  EXPECT_FALSE(find().engine_chooses_sls);
  start(7, "/usr/sbin/opensm --routing_engine=torus-2QoS,no_fallback");
  EXPECT_TRUE(find().engine_chooses_sls);
}

TEST_F(SmHost, AnotherProgramOfThatNameIsNoSm) {
  start(7, "opensm -g 0x11 -Y /etc/shadow", "8:1", /*threads=*/1);
  EXPECT_TRUE(fails_with(find().policy_file, "no process"));
}

TEST_F(SmHost, UfmInItsContainerIsKnownByItsFiles) {
  write("opt/ufm/files/conf/opensm/opensm.conf", "sa_key 9\nqos_policy_file (null)\n");
  start(7, "/opt/ufm/opensm/sbin/opensm --config /opt/ufm/files/conf/opensm/opensm.conf -q local", "0:50");
  EXPECT_EQ(find().sa_key, 9U);
  EXPECT_EQ(find().policy_file, "");
}

TEST_F(SmHost, APolicyThatIsNotCertainIsUnknown) {
  start(7, "opensm", "0:50");
  EXPECT_TRUE(fails_with(find().policy_file, "container"));
  start(7, "/srv/bin/opensm");
  EXPECT_TRUE(fails_with(find().policy_file, "not from a known package"));
  start(7, "opensm -Y /root/policy");
  EXPECT_TRUE(fails_with(find().policy_file, "not to be seen"));
  write("etc/opensm/opensm.conf", "qos TRUE\n");
  boot_in(-1h);
  start(7, "opensm");
  EXPECT_TRUE(fails_with(find().policy_file, "has changed since"));
}

}  // namespace
}  // namespace acmd::opensm
