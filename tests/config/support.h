#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "config/option_file.h"

namespace acmd {

inline std::string said(const Diagnostics& diagnostics) {
  std::string text;
  for (const Diagnostic& each : diagnostics)
    text += fmt::format("{}: {}\n", severity_label(each.severity), each);
  return text;
}

inline testing::AssertionResult mentions(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

// A system with the user alice and the group rdma.
inline AccountDirectory test_accounts() {
  const auto only = [](const char* known, uint32_t id) {
    return [=](const std::string& name) { return name == known ? std::optional{id} : std::nullopt; };
  };
  return {only("alice", 1000), only("rdma", 44)};
}

inline Parsed<OptionFile> options_from(std::string_view text) {
  return read_option_file(TextSource::memory("opts", text), test_accounts());
}

inline Address address(std::string_view text) { return Address::parse(text).value_or(Address{}); }

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// A clean file's lines, in the same places, as editors save them and people type them.
inline std::vector<std::string> as_people_save(const std::string& clean) {
  return {replaced(clean, "\n", "\r\n"),
          replaced(clean, "\n", "\r"),
          "\xEF\xBB\xBF" + clean,
          clean.substr(0, clean.size() - 1),
          clean + "\n \n\t\n",
          replaced(clean, " ", "\t"),
          replaced(clean, " ", "   "),
          replaced(clean, " ", "\xC2\xA0"),
          "  " + replaced(clean, "\n", " \n\t"),
          replaced(clean, "\n", "  # caf\xE9 or caf\xC3\xA9: 1 2\n")};
}

class TempDirectory {
 public:
  TempDirectory() : path_(testing::TempDir() + "acmd-config-XXXXXX") { EXPECT_TRUE(mkdtemp(path_.data())); }
  TempDirectory(const TempDirectory&) = delete;
  ~TempDirectory() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string write(const std::string& name, std::string_view text) const {
    std::ofstream{path_ + "/" + name} << text;
    return path_ + "/" + name;
  }

 private:
  std::string path_;
};

}  // namespace acmd
