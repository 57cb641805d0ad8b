// acmd-fetch LOCATION [CA_FILE]: reads the fabric map's files for the daemon, which kills it where it hangs.
#include <absl/strings/str_replace.h>
#include <malloc.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "arp/hint_file.h"
#include "io/helper_process.h"
#include "map/format/fetch_protocol.h"
#include "map/format/sealing.h"
#include "map/format/version_loader.h"
#include "map/origin/origin.h"

namespace acmd {
namespace {

bool receive_all(MutableBytes bytes) {
  return ::recv(STDIN_FILENO, bytes.data(), bytes.size(), MSG_WAITALL) == std::ssize(bytes);
}

bool send_message(map::FetchKind kind, Bytes body) {
  std::vector<uint8_t> header = map::FetchHeader{kind, static_cast<uint32_t>(body.size())}.encode();
  std::array<iovec, 2> parts{
      {{header.data(), header.size()}, {const_cast<uint8_t*>(body.data()), body.size()}}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return ::sendmsg(STDIN_FILENO, &message, MSG_NOSIGNAL) == static_cast<ssize_t>(header.size() + body.size());
}

Result<std::vector<uint8_t>> fetch(Origin& origin, map::VersionLoader& loader, map::FetchKind kind,
                                   Bytes message) {
  const std::optional<map::FetchRequest> request = map::FetchRequest::parse(message);
  if (!request) return fail("a request is cut off");
  const auto read = [&](const std::string& path, size_t size, long timeout_ms) {
    if (request->secret.empty()) return origin.read(path, size, timeout_ms);
    const map::Seal seal{request->secret};
    const std::string folder = seal.folder() + "/";
    return origin
        .read(folder + path, size + map::Seal::kOverhead, timeout_ms)
        // The reason goes into the log, which has one line for as long as that stays the same.
        .map_error([&](const std::string& why) {
          return absl::StrReplaceAll(why, {{folder, ""}});
        })
        .and_then([&](Bytes sealed) { return seal.open(sealed); });
  };
  if (kind == map::FetchKind::want_head && request->subject.size() == sizeof(PKey))
    return read(map::head_path({load_be<uint16_t>(request->subject, 0)}), map::kMaxHeadFile,
                map::kHeadTimeoutMs);
  if (kind == map::FetchKind::want_hints && request->subject.size() == sizeof(PKey)) {
    return read(arp::hint_path({load_be<uint16_t>(request->subject, 0)}), arp::kMaxHintFile,
                map::kVersionTimeoutMs);
  }
  if (request->subject.size() != map::WantedVersion::kSize) return fail("a request is cut off");
  return loader.load(map::WantedVersion::load(request->subject), [&](const std::string& path, size_t size) {
    return read(path, size, map::kVersionTimeoutMs);
  });
}

// Until the daemon has gone.
void serve(Origin& origin) {
  map::VersionLoader loader;
  for (std::array<uint8_t, map::FetchHeader::kSize> start{}; receive_all(start);) {
    const map::FetchHeader header = map::FetchHeader::load(start);
    if (header.length > map::kMaxHeadFile) return;
    std::vector<uint8_t> request(header.length);
    if (!receive_all(request)) return;
    const auto found = fetch(origin, loader, header.kind, request);
    const bool sent =
        found ? send_message(map::FetchKind::found, *found)
              : send_message(map::FetchKind::failed,
                             {reinterpret_cast<const uint8_t*>(found.error().data()), found.error().size()});
    if (!sent) return;
  }
}

}  // namespace
}  // namespace acmd

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::fputs("acmd-fetch is started by acmd, for its option fabric_map. See acmd-config(5).\n", stderr);
    return 2;
  }
  if (const auto confined = acmd::become_helper(STDERR_FILENO); !confined)
    throw std::runtime_error{confined.error()};
  // Or glibc raises it at the first large free(), and keeps a version's worth of heap.
  ::mallopt(M_MMAP_THRESHOLD, 128 << 10);
  acmd::map::prepare_to_read();
  acmd::serve(*(argv[1][0] == '/' ? acmd::folder_origin(argv[1])
                                  : acmd::web_origin(argv[1], argc > 2 ? argv[2] : "", [] {
                                      acmd::send_message(acmd::map::FetchKind::server_silent, {});
                                    })));
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "acmd-fetch: %s\n", error.what());
  return EXIT_FAILURE;
}
