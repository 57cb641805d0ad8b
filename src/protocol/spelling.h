#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "ib/address.h"

namespace acmd {

// An address as people write it: a name, an IP address, "gid:GID" or "lid:LID". "name:"
// goes before a name that would pass for one of the others.
Result<Address> parse_spelt_address(std::string_view text);
std::string spell(const Address& address);

}  // namespace acmd
