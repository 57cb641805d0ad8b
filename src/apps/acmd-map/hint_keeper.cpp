#include "apps/acmd-map/hint_keeper.h"

#include <absl/strings/escaping.h>
#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "arp/hint_feed.h"
#include "arp/hint_file.h"
#include "base/connect.h"
#include "protocol/control.h"

namespace acmd::publisher {
namespace {

using BytesByPartition = std::map<PKey, std::vector<uint8_t>>;

// Nothing where no daemon runs, or it does not steer. Any part of an answer is as good as the whole.
BytesByPartition overheard_records(Guid port) {
  BytesByPartition records;
  const auto socket = connect_unix(fmt::format("/run/{}", kControlSocket), SOCK_STREAM, 2s);
  const std::string request =
      to_line({{"version", kControlVersion}, {"command", "arp_hints"}, {"port_guid", port.value}});
  if (!socket || ::send(socket->get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) return records;
  std::string unread;
  std::array<char, 65536> chunk;
  for (ssize_t size = 0; (size = ::recv(socket->get(), chunk.data(), chunk.size(), 0)) > 0;) {
    unread.append(chunk.data(), static_cast<size_t>(size));
    for (size_t end = 0; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1)) {
      const Json reply = Json::parse(unread.substr(0, end), nullptr, /*allow_exceptions=*/false);
      const auto item = reply.find("item");
      std::string some;
      if (item == reply.end() || !absl::Base64Unescape(item->value("records", ""), &some)) return records;
      std::vector<uint8_t>& all = records[PKey::parse(item->value("pkey", "")).value_or(PKey{})];
      all.insert(all.end(), some.begin(), some.end());
    }
  }
  return records;
}

// The daemon forgets its hints at a restart, so those of the last file stay, behind the new ones.
BytesByPartition refresh_hint_files(const Folder& folder, Guid port) {
  BytesByPartition overheard = overheard_records(port);
  BytesByPartition files;
  for (const PKey partition : folder.partitions().value_or(std::vector<PKey>{})) {
    const std::string path = arp::hint_path(partition);
    const std::vector<uint8_t> last = folder.note(path).value_or(std::vector<uint8_t>{});
    const auto kept = arp::read_hint_file(partition, last).value_or(std::vector<uint8_t>{});
    std::vector<uint8_t>& records = overheard[partition];
    records.insert(records.end(), kept.begin(), kept.end());
    if (records.empty()) continue;
    const std::vector<uint8_t>& file = files[partition] = arp::write_hint_file(partition, records);
    // Whatever keeps it from being written keeps the heads too, and that is logged.
    if (file != last)
      std::ignore = folder.put_note(path, {reinterpret_cast<const char*>(file.data()), file.size()});
  }
  return files;
}

}  // namespace

void HintKeeper::refresh(Guid port) {
  if (loop_.scheduler().now() < next_) return;
  next_ = TimePoint::max();
  const auto files = std::make_shared<BytesByPartition>();
  loop_.offload([files, &folder = folder_, port] { *files = refresh_hint_files(folder, port); },
                [this, files] {
                  next_ = loop_.scheduler().now() + arp::HintFeed::kPublisherInterval;
                  for (const auto& [partition, file] : *files) serve_(partition, arp::kHintFile, file);
                });
}

}  // namespace acmd::publisher
