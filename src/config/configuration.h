// The whole configuration: finding and reading its files, showing it, and changing it while running.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/diagnostic.h"
#include "config/entries.h"
#include "config/option_file.h"
#include "config/options.h"

namespace acmd {

inline constexpr const char* kConfigDirectory = "/etc/rdma";
inline constexpr const char* kOptionFileName = "ibacm_opts.cfg";
// In ConfigPaths::directory, wherever the option file is. Its *.conf files are read after that one.
inline constexpr const char* kOptionFolderName = "acmd.conf.d";
inline constexpr size_t kMaxFilesInOptionFolder = 256;
inline constexpr const char* kAddressFileName = "ibacm_addr.cfg";

struct ConfigPaths {
  // A file that is named here must exist. One that is not is looked for in `directory`, under ibacm's name
  // and then under the original one (acm_opts.cfg, acm_addr.cfg), and may be missing.
  std::optional<std::string> option_file;
  std::optional<std::string> address_file;
  std::string directory = kConfigDirectory;
};

// One option's value in force. All three are printable.
struct Setting {
  std::string_view name;
  std::string value;
  std::string source;  // "default" or "FILE:LINE", with commas between several.
};

struct Configuration {
  // Every option, in the order of the reference.
  std::vector<Setting> settings() const;
  // "FILE:LINE" where this option is set, or nothing.
  std::optional<std::string> place_of(std::string_view option) const;

  Options options;
  OptionPlaces places;
  std::optional<std::vector<AddressEntry>> addresses;  // Empty where there is no address file.
  std::optional<std::string> option_file;              // The files that were read.
  std::optional<std::string> address_file;
};

// Even where it is not ok(), the value holds all that could be read, and defaults for the rest.
Parsed<Configuration> load_configuration(const ConfigPaths& paths);

// Reads the hosts and route files, if the options ask for them, only to say what is wrong with them.
Diagnostics check_preload_files(const Options& options);

struct Reload {
  Configuration in_force;  // The fresh one, but with the running values of those that need a restart.
  std::vector<std::string_view> changed;       // The options that take a new value now.
  std::vector<std::string_view> need_restart;  // Those that the file changes, and that keep their value.
};

Reload plan_reload(const Configuration& running, Configuration fresh);

}  // namespace acmd
