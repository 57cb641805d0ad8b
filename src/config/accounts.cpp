#include <grp.h>
#include <pwd.h>

#include "config/option_table.h"

namespace acmd {
namespace {

// A group's record lists its members, and a site's can have tens of thousands.
constexpr size_t kMaxAccountRecord = 16 << 20;

template <class Record, class Id>
std::optional<uint32_t> look_up_account(const std::string& name, Id Record::*id,
                                        int (*get)(const char*, Record*, char*, size_t, Record**)) {
  for (std::vector<char> buffer(4096); buffer.size() <= kMaxAccountRecord; buffer.resize(buffer.size() * 4)) {
    Record record{};
    Record* found = nullptr;
    if (get(name.c_str(), &record, buffer.data(), buffer.size(), &found) == ERANGE) continue;
    if (found == nullptr) break;
    return record.*id;
  }
  return std::nullopt;
}

}  // namespace

AccountDirectory AccountDirectory::system() {
  return {
      .user = [](const std::string& name) { return look_up_account(name, &passwd::pw_uid, getpwnam_r); },
      .group = [](const std::string& name) { return look_up_account(name, &::group::gr_gid, getgrnam_r); }};
}

}  // namespace acmd
