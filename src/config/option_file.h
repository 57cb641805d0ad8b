// The option file: lines of "name value".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/option_table.h"
#include "config/text_file.h"

namespace acmd {

inline constexpr uint64_t kMaxOptionFileSize = 1 << 20;

// For each option that a file sets, by its name in the table: "FILE:LINE" of the lines that count.
using OptionPlaces = std::map<std::string_view, std::vector<std::string>>;

struct OptionFile {
  Options options;
  OptionPlaces places;
};

// An unknown option is a warning, and a bad value an error.
Parsed<OptionFile> read_option_file(TextSource source,
                                    const AccountDirectory& accounts = AccountDirectory::system());

// As if they were one file.
Parsed<OptionFile> read_option_files(const std::vector<TextSource>& sources,
                                     const AccountDirectory& accounts = AccountDirectory::system());

// What `ib_acme -O` writes: every option, explained, at its default. ibacm can read it too.
std::string default_option_file_text();

}  // namespace acmd
