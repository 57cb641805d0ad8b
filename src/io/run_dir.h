// ibacm's clients look for the daemon directly in /run, where only root may write. So a daemon that may not
// write there keeps those files in its own folder, and acmd-setup has left links to them.
#pragma once

#include <unistd.h>

#include <string>

namespace acmd {

// In the run directory.
inline constexpr const char* kOwnFolder = "/acmd";
inline constexpr const char* kLockFile = "/ibacm.pid";

// Where this process makes the sockets and port files that are looked for in `run_dir`.
inline std::string socket_folder(const std::string& run_dir) {
  const std::string own = run_dir + kOwnFolder;
  return ::access(run_dir.c_str(), W_OK) != 0 && ::access(own.c_str(), W_OK) == 0 ? own : run_dir;
}

}  // namespace acmd
