#include "apps/acmctl/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

namespace acmd {
namespace {

bool shows_colour(FILE* stream) {
  const auto variable = [](const char* name) {
    const char* const value = std::getenv(name);
    return std::string_view{value == nullptr ? "" : value};
  };
  static const bool wanted = variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  static const bool on_stdout = ::isatty(STDOUT_FILENO) != 0;
  return wanted && (stream == stdout ? on_stdout : ::isatty(::fileno(stream)) != 0);
}

}  // namespace

std::string paint(Tone tone, std::string_view text, FILE* stream) {
  if (tone == Tone::plain || text.empty() || !shows_colour(stream)) return std::string{text};
  constexpr std::array kCodes{0, 1, 32, 33, 31};
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(tone)), text);
}

void TextTable::print(std::string_view indent) const {
  if (rows_.empty()) return;
  std::vector<size_t> widths(headings_.size());
  for (const std::vector<Cell>& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].text.size());
  }
  std::vector<Cell> heading;
  for (size_t i = 0; i < headings_.size(); ++i) {
    heading.emplace_back(headings_[i], Tone::heading);
    if (widths[i] != 0) widths[i] = std::max(widths[i], headings_[i].size());
  }
  const auto print_row = [&](const std::vector<Cell>& row) {
    std::string line{indent};
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      line += paint(row[i].tone, row[i].text);
      line.append(widths[i] + 2 - row[i].text.size(), ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  };
  if (!heading.empty()) print_row(heading);
  std::ranges::for_each(rows_, print_row);
}

void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void print_json_lists(
    std::initializer_list<std::pair<std::string_view, const std::vector<std::string>*>> lists) {
  const char* before_list = "{";
  for (const auto& [name, lines] : lists) {
    fmt::print("{}\n  \"{}\": [", std::exchange(before_list, ","), name);
    const char* before_line = "";
    for (const std::string_view line : *lines) {
      fmt::print("{}\n    {}", std::exchange(before_line, ","), line.substr(0, line.size() - 1));
    }
    fmt::print("{}]", lines->empty() ? "" : "\n  ");
  }
  fmt::print("\n}}\n");
}

std::string wrapped(std::string_view text, size_t indent, FILE* stream) {
  winsize window{};
  if (::ioctl(::fileno(stream), TIOCGWINSZ, &window) != 0 || window.ws_col < indent + 30) {
    return std::string{text};
  }
  const size_t room = window.ws_col - indent - 1;
  std::string result;
  while (text.size() > room) {
    const size_t blank = text.rfind(' ', room);
    if (blank == std::string_view::npos) break;
    result += fmt::format("{}\n{:{}}", text.substr(0, blank), "", indent);
    text.remove_prefix(blank + 1);
  }
  return result.append(text);
}

void print_findings(const Json& findings, FILE* stream) {
  for (const Json& finding : findings) {
    const std::string severity = text_of(finding, "severity");
    const size_t indent = severity.size() + 2;
    fmt::print(stream, "{}: {}\n", paint(tone_of_severity(severity), severity, stream),
               wrapped(text_of(finding, "problem"), indent, stream));
    fmt::print(stream, "{:{}}{}\n", "", indent, wrapped(text_of(finding, "cure"), indent, stream));
  }
}

Tone tone_of_severity(std::string_view severity) {
  if (severity == "error") return Tone::bad;
  return severity == "warning" ? Tone::warning : Tone::plain;
}

std::string text_of(const Json& object, std::string_view key) {
  const auto member = object.find(std::string{key});
  if (member == object.end() || member->is_null()) return {};
  return member->is_string() ? member->get<std::string>() : member->dump();
}

std::string time_of(const Json& object, std::string_view key) {
  const auto member = object.find(std::string{key});
  if (member == object.end() || !member->is_number()) return {};
  return human(std::chrono::round<Duration>(std::chrono::duration<double>{member->get<double>()}));
}

std::string rate_of(const Json& object) {
  if (const std::string rate = text_of(object, "rate_gbps"); !rate.empty()) return rate + " Gb/s";
  return object.contains("rate_code") ? "code " + text_of(object, "rate_code") : "";
}

std::string in_words(const std::string& name, const std::map<std::string, std::string>& words) {
  const auto found = words.find(name);
  return found == words.end() ? name : found->second;
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

size_t sum_of(const Json& list, const char* pointer) {
  size_t sum = 0;
  for (const Json& entry : list) sum += entry.value(Json::json_pointer{pointer}, size_t{0});
  return sum;
}

std::string slowest_in_words(const Json& status) {
  std::string text;
  for (const Json& question : status.at("slowest_questions")) {
    text += fmt::format("{}{} waited {}", text.empty() ? "" : ", ", text_of(question, "destination"),
                        time_of(question, "seconds"));
  }
  return text;
}

std::string probes_in_words(const Json& ports) {
  const size_t answered = sum_of(ports, "/probes/answered");
  const size_t silent = sum_of(ports, "/probes/silent");
  if (answered + silent == 0) return "none needed yet";
  return fmt::format("{} of {} answered; {} went to ports that were there and did not answer", answered,
                     answered + silent, sum_of(ports, "/probes/ignored"));
}

}  // namespace acmd
