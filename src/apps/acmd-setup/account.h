#pragma once

#include <pwd.h>

#include <string>

#include "base/result.h"
#include "base/text.h"

namespace acmd::setup {

struct Account {
  static Result<Account> named(const std::string& name) {
    const passwd* const found = ::getpwnam(name.c_str());
    if (found == nullptr) return fail("there is no user '{}': run systemd-sysusers", printable(name));
    return Account{found->pw_uid, found->pw_gid};
  }

  uid_t uid = 0;
  gid_t gid = 0;
};

}  // namespace acmd::setup
