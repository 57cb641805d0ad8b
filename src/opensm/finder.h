// Finds the SM that runs on a port of this host among the processes, and from there its configuration.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/result.h"
#include "opensm/options.h"

namespace acmd::opensm {

// Each is what the SM certainly has, or why that is not known.
struct Configuration {
  Result<uint64_t> sa_key;
  Result<std::filesystem::path> policy_file;  // Empty where it has no policy.
  bool engine_chooses_sls = false;            // False where it is not known.
};

class Finder {
 public:
  // All paths, those in /proc too, are taken below `root`.
  explicit Finder(std::filesystem::path root = "/") : root_(std::move(root)) {}

  // It reads a few small files, and goes through all processes only where it knows of no SM that still runs.
  Configuration find(Guid port);

 private:
  // OpenSM reads its key again at each sweep, but its routing engines and the name of its policy file
  // only at its start.
  struct Process {
    std::filesystem::path folder;
    std::string started;
    Guid port;                                  // Zero where it has picked one by itself.
    Result<std::filesystem::path> config_file;  // Empty where it has none.
    Result<std::filesystem::path> policy_file;
    bool default_policy = false;  // That file may come and go in any of the usual folders.
    bool engine_chooses_sls = false;
  };

  std::filesystem::path below_root(const std::filesystem::path& path) const {
    return root_ / path.relative_path();
  }
  void scan(Guid port);
  Process examine(const std::filesystem::path& folder) const;
  Result<std::filesystem::path> default_file(const char* name) const;
  Result<Options> read_options(const std::filesystem::path& file) const;
  Result<std::filesystem::path> policy_now(const Process& process) const;

  std::filesystem::path root_;
  Guid port_;
  std::vector<Process> processes_;
};

}  // namespace acmd::opensm
