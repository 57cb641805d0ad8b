#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "apps/ib_acme/commands.h"
#include "config/address_file.h"
#include "config/default_names.h"
#include "config/option_file.h"
#include "fabric/adapters.h"
#include "io/files.h"

namespace acmd::acme {
namespace {

Result<> write_text(const std::string& name, const Flags& flags, std::string_view text) {
  const bool absolute = name.starts_with('/');
  const std::string path = absolute ? name : flags.directory + '/' + name;
  if (flags.verbose) fmt::print("Generating {}\n", printable(path));
  if (!absolute && mkdir(flags.directory.c_str(), 0755) != 0 && errno != EEXIST) {
    return fail_errno("cannot make {}", printable(flags.directory));
  }
  const auto file = open_for_writing(path, O_WRONLY, 0644);
  if (!file) return tl::unexpected(file.error());
  // The old text stays until there is room for the new. A device needs no room, and cannot be cut.
  const auto length = static_cast<off_t>(text.size());
  errno = posix_fallocate(file->get(), 0, length);
  if (errno != ENODEV && (errno != 0 || ftruncate(file->get(), length) != 0))
    return fail_errno("cannot write {}", printable(path));
  while (!text.empty()) {
    const ssize_t size = write(file->get(), text.data(), text.size());
    if (size < 0) return fail_errno("cannot write {}", printable(path));
    text.remove_prefix(static_cast<size_t>(size));
  }
  return {};
}

int status_of_writing(std::string_view kind, const Result<>& written) {
  if (!written) fmt::print("Failed to open {} configuration file: {}\n", kind, written.error());
  return written ? 0 : kFailed;
}

}  // namespace

int write_address_file(const std::string& name, const Flags& flags) {
  utsname host{};
  uname(&host);
  const auto ports = list_ports();
  const auto entries = default_addresses(host.nodename, ports.value_or(std::vector<PortInfo>{}));
  // Any file that exists is worth more than one with no address.
  if (entries.empty()) {
    fmt::print("Failed to auto generate host names in config file\n");
    fmt::print(stderr, "ib_acme: {}\n", ports ? "there is no InfiniBand port to name" : ports.error());
    return kFailed;
  }
  const auto written = write_text(name, flags, address_file_text(entries));
  if (written && flags.verbose) {
    for (const AddressEntry& entry : entries) fmt::print("{}\n", address_line(entry));
  }
  return status_of_writing("address", written);
}

int write_option_file(const std::string& name, const Flags& flags) {
  return status_of_writing("option", write_text(name, flags, default_option_file_text()));
}

}  // namespace acmd::acme
