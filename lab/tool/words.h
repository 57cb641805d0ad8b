// A command's words. Commands are parsed where they run, mostly in the hub, so they travel as typed.
#pragma once

#include <optional>

#include "tool/system.h"

namespace lab {

// Each call takes what it finds. Take the options first, then the operands, then finish().
class Words {
 public:
  explicit Words(std::vector<std::string> words);

  bool flag(std::string_view name);
  std::optional<std::string> option(std::string_view name);
  std::optional<uint64_t> number(std::string_view name, uint64_t limit);
  bool empty() const { return words_.empty(); }
  std::string operand(std::string_view what);
  void finish() const;
  // What followed "--".
  const std::vector<std::string>& program() const { return program_; }

 private:
  std::vector<std::string> words_, program_;
};

}  // namespace lab
