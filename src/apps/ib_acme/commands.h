// What ib_acme does. Scripts read its output, so every line on standard output, failures included, is worded
// as ibacm's ib_acme words it. A returned number is the program's status.
#pragma once

#include <string>

#include "apps/ib_acme/connection.h"
#include "apps/ib_acme/flags.h"

namespace acmd::acme {

struct Spelling {
  Format format = Format::guess;
  std::string text;
};
// Settles what `text` is, where `format` leaves that open. A host name that the system knows becomes its IP
// address.
Spelling settle_format(Format format, const std::string& text);

// The status is that of the last destination alone.
int resolve_all(Connection& daemon, const Flags& flags);
void show_counters(Connection& daemon, const Flags& flags, bool& headed);
void show_endpoints(Connection& daemon, const Flags& flags, bool& headed);

int write_address_file(const std::string& name, const Flags& flags);
int write_option_file(const std::string& name, const Flags& flags);

}  // namespace acmd::acme
