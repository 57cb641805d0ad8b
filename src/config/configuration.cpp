#include "config/configuration.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <set>

#include "config/address_file.h"
#include "config/hosts_file.h"
#include "config/route_file.h"

namespace acmd {
namespace {

// A broken link or a closed directory is not a missing file: reading it gives the error.
bool may_exist(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 || errno != ENOENT;
}

std::optional<std::string> find_config_file(const std::string& directory, std::string_view name,
                                            std::string_view original_name, Diagnostics& diagnostics) {
  std::string current = fmt::format("{}/{}", directory, name);
  std::string original = fmt::format("{}/{}", directory, original_name);
  if (!may_exist(current)) return may_exist(original) ? std::optional{original} : std::nullopt;
  if (struct stat status{}; stat(original.c_str(), &status) == 0) {
    diagnostics.push_back(
        {Severity::info, original, 0, fmt::format("it is not read, since {} exists", name)});
  }
  return current;
}

bool holds_only_comments(const std::string& path) {
  TextFile file{TextSource::file(path), kMaxAddressFileSize};
  return !file.next_line() && !file.failed();
}

// The original package shipped its file with nothing but comments, so that one is nobody's decision.
std::optional<std::string> find_address_file(const std::string& directory, Diagnostics& diagnostics) {
  constexpr std::string_view kOriginalName = "acm_addr.cfg";
  auto path = find_config_file(directory, kAddressFileName, kOriginalName, diagnostics);
  if (path == fmt::format("{}/{}", directory, kOriginalName) && holds_only_comments(*path)) path.reset();
  return path;
}

// In the order of their names. Hidden files and backups, which editors and Ansible leave, are passed over.
std::set<std::string> list_option_folder(const std::string& directory, Diagnostics& diagnostics) {
  const std::string folder = fmt::format("{}/{}", directory, kOptionFolderName);
  if (!may_exist(folder)) return {};
  std::set<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder, error}, end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    if (name.ends_with(".conf")) paths.insert(entry->path());
    if (name.ends_with(".cfg"))
      diagnostics.push_back({Severity::warning, entry->path(), 0, "it is not read: name it *.conf"});
    if (paths.size() > kMaxFilesInOptionFolder) {
      diagnostics.push_back({Severity::error, folder, 0,
                             fmt::format("it is past the limit of {} files", kMaxFilesInOptionFolder)});
      return {};
    }
  }
  if (error) diagnostics.push_back({Severity::error, folder, 0, "cannot read it: " + error.message()});
  return paths;
}

void append_diagnostics(Diagnostics& all, const Diagnostics& more) {
  all.insert(all.end(), more.begin(), more.end());
}

}  // namespace

std::optional<std::string> Configuration::place_of(std::string_view option) const {
  const auto found = places.find(option);
  if (found == places.end()) return std::nullopt;
  return fmt::format("{}", fmt::join(found->second, ", "));
}

std::vector<Setting> Configuration::settings() const {
  std::vector<Setting> result;
  for (const OptionSpec& spec : option_table()) {
    result.push_back({spec.name, spec.text(options), place_of(spec.name).value_or("default")});
  }
  return result;
}

Parsed<Configuration> load_configuration(const ConfigPaths& paths) {
  Configuration config;
  Diagnostics diagnostics;

  config.option_file = paths.option_file
                           ? paths.option_file
                           : find_config_file(paths.directory, kOptionFileName, "acm_opts.cfg", diagnostics);
  std::vector<TextSource> sources;
  if (config.option_file) sources.push_back(TextSource::file(*config.option_file));
  for (const std::string& path : list_option_folder(paths.directory, diagnostics))
    sources.push_back(TextSource::file(path));
  auto options = read_option_files(sources);
  config.options = std::move(options.value.options);
  config.places = std::move(options.value.places);
  append_diagnostics(diagnostics, options.diagnostics);

  config.address_file =
      paths.address_file ? paths.address_file : find_address_file(paths.directory, diagnostics);
  if (config.address_file) {
    auto parsed = read_address_file(TextSource::file(*config.address_file), config.options);
    config.addresses = std::move(parsed.value);
    append_diagnostics(diagnostics, parsed.diagnostics);
  }
  return {std::move(config), std::move(diagnostics)};
}

Diagnostics check_preload_files(const Options& options) {
  Diagnostics diagnostics;
  if (options.addr_preload != AddressPreload::none) {
    diagnostics = read_hosts_file(TextSource::file(options.addr_data_file)).diagnostics;
  }
  if (options.route_preload != RoutePreload::none) {
    append_diagnostics(diagnostics, check_route_file(TextSource::file(options.route_data_file)));
  }
  return diagnostics;
}

Reload plan_reload(const Configuration& running, Configuration fresh) {
  Reload reload{std::move(fresh)};
  Configuration& next = reload.in_force;
  // The two TCP options matter only by what they come to: spelling out a default needs no restart.
  const bool same_tcp = next.options.tcp_service() == running.options.tcp_service();
  for (const OptionSpec& spec : option_table()) {
    if (spec.value.show(next.options) == spec.value.show(running.options)) continue;
    if (same_tcp && (spec.name == "server_mode" || spec.name == "server_port")) continue;
    if (spec.change == OptionSpec::Change::reload) {
      reload.changed.push_back(spec.name);
      continue;
    }
    reload.need_restart.push_back(spec.name);
    spec.value.copy(next.options, running.options);
    next.places.erase(spec.name);
    if (const auto place = running.places.find(spec.name); place != running.places.end())
      next.places.insert(*place);
  }
  return reload;
}

}  // namespace acmd
