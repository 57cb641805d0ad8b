// The one table of options. The parser, the generated option file, the reference, the listing of the values
// in force and reloading all follow it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "config/options.h"

namespace acmd {

// Finds the ID of a user or a group by name.
struct AccountDirectory {
  // The system's. It may block on a directory server.
  static AccountDirectory system();

  std::function<std::optional<uint32_t>(const std::string& name)> user;
  std::function<std::optional<uint32_t>(const std::string& name)> group;
};

// What follows an option's name on one line.
struct OptionInput {
  std::span<const std::string_view> words;  // At least one.
  const AccountDirectory& accounts;
  std::string warning;  // Set where the value is taken, but may do harm.
  std::string note;     // Set where it means something else than to ibacm.
};

// How one option is read and shown.
struct OptionValue {
  enum class Shape : uint8_t {
    word,   // One word. A later line replaces an earlier one.
    path,   // Likewise, and '#' may be a part of it.
    words,  // Several words. A later line replaces an earlier one.
    list,   // Several words, and lines add up.
  };

  Shape shape = Shape::word;
  std::string accepted;  // Such as "`sa` or `acm`".
  // An error says what is wrong, or is empty where `accepted` says it all.
  std::function<Result<>(Options&, OptionInput&)> read;
  // As the file would have it, one string for each line. Empty for an option that is unset.
  std::function<std::vector<std::string>(const Options&)> show;
  std::function<void(Options& to, const Options& from)> copy;
};

// In its texts, backquotes enclose what is typed.
struct OptionSpec {
  enum class Origin : uint8_t { ibacm, acmd };
  enum class Change : uint8_t { reload, restart };

  // The value in force, or else `unset`.
  std::string text(const Options& options) const;

  std::string_view name;
  std::string_view section;
  OptionValue value;
  std::string_view help;
  Origin origin = Origin::ibacm;
  Change change = Change::reload;
  std::string_view unset;    // What holds while it has no value, where that can be.
  std::string_view example;  // For the generated file, where it has no value by default.
  bool written = false;      // The generated file sets it, as ibacm's does, where others are comments.
};

// In the order of the reference.
std::span<const OptionSpec> option_table();
// In any letter case. Null for an unknown name.
const OptionSpec* find_option(std::string_view name);

}  // namespace acmd
