// The protocol of acmd/control.sock: one JSON object a line, both ways. docs/control-protocol.md describes
// it.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/counters.h"
#include "base/result.h"
#include "ib/address.h"
#include "ib/path.h"
#include "protocol/spelling.h"

namespace acmd {

// Its strings are ASCII: text from files, users and peers goes through printable().
using Json = nlohmann::ordered_json;

inline constexpr std::string_view kControlSocket = "acmd/control.sock";  // Under the run directory.
inline constexpr unsigned kControlVersion = 1;

// Limits on a request. It is flat: its values are scalars, or lists of scalars.
inline constexpr size_t kMaxControlRequest = size_t{128} * 1024;
inline constexpr size_t kMaxControlKeys = 32;
inline constexpr size_t kMaxControlList = 1024;

enum class ControlError : uint8_t { bad_request, unsupported, denied, over_limit, failed };
constexpr auto names(ControlError) {
  return std::to_array<std::string_view>({"bad_request", "unsupported", "denied", "over_limit", "failed"});
}

// One line, with its newline.
std::string to_line(const Json& value);

// Reads a request's arguments. What is absent or wrong comes back empty, and check() tells of the wrong.
class ControlRequest {
 public:
  static Result<ControlRequest> parse(std::string_view line);

  bool flag(std::string_view key);
  // A number, or text that holds one in decimal or with 0x.
  std::optional<uint64_t> number(std::string_view key, uint64_t largest);
  // With the escapes of printable() undone.
  std::optional<std::string> text(std::string_view key);
  std::vector<std::string> texts(std::string_view key);
  Address address(std::string_view key);
  std::vector<Address> addresses(std::string_view key);
  PKey pkey();
  PathConstraints constraints();

  // Notes what is wrong with an argument.
  void reject(std::string_view key, std::string_view why);
  // The first fault. An argument that nothing has read is one: passing over it could give a wrong answer.
  Result<> check() const;

 private:
  explicit ControlRequest(std::shared_ptr<const Json> json) : json_(std::move(json)) {}
  const Json* find(std::string_view key);
  std::optional<std::string> unescape(std::string_view key, const Json& value);
  template <class T>
  std::optional<T> parsed(std::string_view key, Result<T> (*parse_text)(std::string_view));

  std::shared_ptr<const Json> json_;
  std::set<std::string, std::less<>> read_;
  std::string fault_;
};

}  // namespace acmd
