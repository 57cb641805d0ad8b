#include "io/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>

#include "tests/io/fixture.h"

namespace acmd {
namespace {

namespace fs = std::filesystem;

class Files : public IoTest {
 protected:
  Files() { std::ofstream{precious} << "precious"; }

  static std::string first_line(const std::string& path) {
    std::string line;
    std::getline(std::ifstream{path}, line);
    return line;
  }
  static unsigned mode_of(const std::string& path) {
    return static_cast<unsigned>(fs::status(path).permissions());
  }

  std::string precious = path("precious");
};

TEST_F(Files, NothingIsWrittenThroughALink) {
  fs::create_symlink(precious, path("soft"));
  fs::create_symlink(path("missing"), path("dangling"));
  fs::create_hard_link(precious, path("hard"));
  for (const char* name : {"soft", "dangling", "hard"}) {
    EXPECT_TRUE(fails_with(open_for_writing(path(name), O_WRONLY, 0644), " link"));
    EXPECT_TRUE(fails_with(LockFile::acquire(path(name)), " link"));
    const auto published = publish_file(path(name), "6125");
    EXPECT_EQ(first_line(path(name)), "6125");
  }
  EXPECT_EQ(first_line(precious), "precious");
  EXPECT_FALSE(fs::exists(path("missing")));
}

TEST_F(Files, AFifoIsRefusedWithoutWaiting) {
  ASSERT_EQ(::mkfifo(path("fifo").c_str(), 0600), 0);
  EXPECT_FALSE(open_for_writing(path("fifo"), O_WRONLY, 0644));
  EXPECT_TRUE(fails_with(LockFile::acquire(path("fifo")), "not a regular file"));
}

TEST_F(Files, ModesDoNotDependOnTheUmask) {
  for (const mode_t mask : {0U, 077U}) {
    const mode_t before = ::umask(mask);
    const auto file = publish_file(path("port"), "1");
    const auto directory = make_directory(path("directory"));
    ::umask(before);
    EXPECT_EQ(mode_of(path("port")), 0644U);
    EXPECT_EQ(mode_of(path("directory")), 0755U);
  }
}

TEST_F(Files, AWorldWritableFileIsMended) {
  fs::permissions(precious, fs::perms{0666});
  EXPECT_TRUE(open_for_writing(precious, O_WRONLY, 0644));
  EXPECT_EQ(mode_of(precious), 0664U);
}

TEST_F(Files, ADirectoryThatOthersControlIsRefused) {
  fs::create_directory(path("open"));
  fs::permissions(path("open"), fs::perms::all);
  fs::create_directory_symlink(folder, path("link"));
  EXPECT_TRUE(fails_with(make_directory(path("open")), "another user"));
  EXPECT_TRUE(fails_with(make_directory(path("link")), "not a directory"));
}

TEST_F(Files, OnlyWhatWeMadeIsRemoved) {
  {
    const auto ours = publish_link(path("ours"), "precious");
    const auto replaced = publish_file(path("replaced"), "1");
    fs::rename(precious, path("replaced"));
  }
  EXPECT_FALSE(fs::is_symlink(path("ours")));
  EXPECT_EQ(first_line(path("replaced")), "precious");
}

TEST_F(Files, TheLockHasOneHolderAtATime) {
  {
    const auto lock = LockFile::acquire(path("pid"));
    ASSERT_TRUE(lock);
    EXPECT_TRUE(fails_with(LockFile::acquire(path("pid")), "as process " + std::to_string(::getpid())));
    const Fd as_ibacm_does{::open(path("pid").c_str(), O_RDWR)};
    EXPECT_NE(::lockf(as_ibacm_does.get(), F_TLOCK, 0), 0);
  }
  EXPECT_FALSE(fs::exists(path("pid")));
}

TEST_F(Files, ALeftOverLockFileIsTakenOver) {
  std::ofstream{path("pid")} << "1234567890123";
  const auto lock = LockFile::acquire(path("pid"));
  EXPECT_EQ(first_line(path("pid")), std::to_string(::getpid()));
}

}  // namespace
}  // namespace acmd
