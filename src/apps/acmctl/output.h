// What acmctl prints: tables for people, and JSON for programs.
#pragma once

#include <cstdio>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/control.h"

namespace acmd {

enum class Tone : uint8_t { plain, heading, good, warning, bad };

// In colour where `stream` is a terminal, unless $NO_COLOR is set.
std::string paint(Tone tone, std::string_view text, FILE* stream = stdout);

// Columns as wide as their widest cell. A column whose cells are all empty is left out.
class TextTable {
 public:
  struct Cell {
    Cell(std::string cell_text = {}, Tone cell_tone = Tone::plain)
        : text(std::move(cell_text)), tone(cell_tone) {}
    Cell(const char* cell_text) : text(cell_text) {}

    std::string text;
    Tone tone = Tone::plain;
  };

  // With no headings, the first row is not special.
  explicit TextTable(std::vector<std::string> headings = {}) : headings_(std::move(headings)) {}

  void add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }
  bool empty() const { return rows_.empty(); }
  // Prints nothing where there is no row.
  void print(std::string_view indent = "") const;

 private:
  std::vector<std::string> headings_;
  std::vector<std::vector<Cell>> rows_;
};

// The one document of a command under --json.
void print_json(const Json& value);
// The same for an object of long lists, whose entries come from to_line().
void print_json_lists(
    std::initializer_list<std::pair<std::string_view, const std::vector<std::string>*>> lists);

// Breaks lines at blanks to fit a terminal; elsewhere it changes nothing. The text starts at column `indent`.
std::string wrapped(std::string_view text, size_t indent, FILE* stream = stdout);
Tone tone_of_severity(std::string_view severity);
// Each problem with its cure.
void print_findings(const Json& findings, FILE* stream = stdout);

// A member of an object as a table shows it: empty where it is absent or null.
std::string text_of(const Json& object, std::string_view key);
// A member that counts seconds, in human units.
std::string time_of(const Json& object, std::string_view key);
// The member rate_gbps, with its unit.
std::string rate_of(const Json& object);
// A name that has no words is shown as it is.
std::string in_words(const std::string& name, const std::map<std::string, std::string>& words);
// "1 path", "2 paths", "2 addresses".
std::string count_of(size_t count, std::string_view noun);

// Adds up that field of each entry that has it.
size_t sum_of(const Json& list, const char* pointer);
// Of the ports in the daemon's status.
std::string probes_in_words(const Json& ports);
// From the daemon's status. Empty where none was slow.
std::string slowest_in_words(const Json& status);

}  // namespace acmd
