#include "tool/words.h"

namespace lab {

Words::Words(std::vector<std::string> words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    const size_t equals = word->find('=');
    if (*word == "--") {
      program_.assign(word + 1, words.end());
      break;
    }
    if (word->starts_with("--") && equals != std::string::npos) {
      words_.insert(words_.end(), {word->substr(0, equals), word->substr(equals + 1)});
    } else {
      words_.push_back(std::move(*word));
    }
  }
}

bool Words::flag(std::string_view name) { return std::erase(words_, name) > 0; }

std::optional<std::string> Words::option(std::string_view name) {
  const auto found = std::ranges::find(words_, name);
  if (found == words_.end()) return std::nullopt;
  if (found + 1 == words_.end()) fail("{} needs a value", name);
  std::string value = found[1];
  words_.erase(found, found + 2);
  if (flag(name)) fail("{} is given twice", name);
  return value;
}

std::optional<uint64_t> Words::number(std::string_view name, uint64_t limit) {
  const auto text = option(name);
  return text ? std::optional{parse_number(*text, name, limit)} : std::nullopt;
}

std::string Words::operand(std::string_view what) {
  if (words_.empty()) fail("{} is missing; see acmlab --help", what);
  if (words_.front().starts_with("--")) finish();
  std::string word = std::move(words_.front());
  words_.erase(words_.begin());
  return word;
}

void Words::finish() const {
  if (!words_.empty()) fail("unexpected '{}'; see acmlab --help", printable(words_.front()));
}

}  // namespace lab
