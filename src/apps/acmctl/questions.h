// What the commands that ask for paths have in common.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "apps/acmctl/command.h"
#include "client/acmd.h"
#include "protocol/control.h"

namespace acmd {

inline constexpr const char* kDestinationsHelp = "Name, IP address, gid:GID, lid:LID or node[1-4,7]";

// It takes the escapes with which an odd name is shown.
OrStop<Address> read_typed_address(const std::string& word);
// Expands host lists. An address that comes twice is kept once.
OrStop<std::vector<Address>> read_addresses(const std::vector<std::string>& host_lists);

// Text and an address, from what the daemon has written.
std::string unescaped(const std::string& text);
Address read_spelt(const std::string& text);

// --pkey, and the constraints.
class PathFlags {
 public:
  void declare(Command& command);
  // As members of a control request.
  OrStop<Json> arguments() const;
  // For libacmd. It points into this object.
  OrStop<acmd_path_query> query() const;

 private:
  std::map<std::string, std::optional<std::string>> values_;  // By the name of the argument.
  bool one_way_ = false;
};

// A flag's value, which is from 1 to `largest`.
OrStop<unsigned> read_count(std::string_view flag, const std::optional<std::string>& text, unsigned fallback,
                            unsigned largest);

struct LibraryDeleter {
  void operator()(acmd_client* client) const { acmd_close(client); }
  void operator()(acmd_result* result) const { acmd_result_free(result); }
};
using LibraryClient = std::unique_ptr<acmd_client, LibraryDeleter>;
using LibraryResult = std::unique_ptr<acmd_result, LibraryDeleter>;

// Addresses as libacmd takes them.
class LibraryAddresses {
 public:
  explicit LibraryAddresses(const std::vector<Address>& addresses);
  LibraryAddresses(const LibraryAddresses&) = delete;
  LibraryAddresses& operator=(const LibraryAddresses&) = delete;

  const char* const* data() const { return pointers_.data(); }
  size_t size() const { return pointers_.size(); }

 private:
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

OrStop<LibraryClient> open_library(const Globals& globals);
Exit exit_of(int library_status);
// With no message, libacmd's for that status.
tl::unexpected<Stop> library_stop(int status, std::string_view message = {});

// A counter on standard error, where that is a terminal. It wipes itself when it ends.
class Progress {
 public:
  explicit Progress(size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance();

 private:
  size_t total_;
  size_t done_ = 0;
  bool shown_;
  TimePoint next_update_;
};

// Failures, told once for each cause.
class FailureSummary {
 public:
  void add(const std::string& destination, const std::string& problem, const std::string& cure);
  size_t count() const { return count_; }
  // To standard error.
  void print(size_t total) const;

 private:
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> causes_;
  size_t count_ = 0;
};

}  // namespace acmd
