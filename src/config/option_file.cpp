#include "config/option_file.h"

#include <fmt/format.h>

#include <set>

#include "config/words.h"

namespace acmd {
namespace {

// ibacm reads 119 bytes at a time, and would take the rest of a longer comment for an option.
constexpr size_t kCommentWidth = 78;

std::string without_backquotes(std::string_view text) {
  std::string plain{text};
  std::erase(plain, '`');
  return plain;
}

std::string_view closest_option(std::string_view typed) {
  std::vector<std::string_view> names;
  for (const OptionSpec& spec : option_table()) names.push_back(spec.name);
  return closest_name(typed, names);
}

// The habits of other formats. ibacm misreads them all, so to accept one would split a mixed cluster.
Result<> check_plain_words(std::string_view rest) {
  const bool joined = rest.find_first_of(":,;") == 0;
  rest = without_indentation(rest);
  if (joined || rest.starts_with('=')) {
    return fail("write a blank between name and value, not {}", in_quotes(rest.substr(0, 1)));
  }
  for (const std::string_view quote : {"\"", "'", "\u201C", "\u2018"}) {
    if (rest.starts_with(quote)) return fail("write the value without quotes");
  }
  return {};
}

// `rest` is what follows the name.
Result<> read_option_value(const OptionSpec& spec, std::string_view rest, Options& options,
                           const AccountDirectory& accounts, TextFile& file) {
  using Shape = OptionValue::Shape;
  const Shape shape = spec.value.shape;
  if (const auto plain = check_plain_words(rest); !plain) return fail("{}: {}", spec.name, plain.error());

  const std::vector<std::string_view> words =
      split_words(shape == Shape::path ? rest : without_comment(rest));
  const std::string accepted = without_backquotes(spec.value.accepted);
  if (words.empty()) return fail("{} has no value; it takes {}", spec.name, accepted);
  OptionInput input{words, accounts};
  const bool too_many = words.size() > 1 && (shape == Shape::word || shape == Shape::path);
  const Result<> result =
      too_many ? Result<>{tl::unexpected(std::string{})} : spec.value.read(options, input);
  if (result) {
    if (!input.warning.empty())
      file.report(Severity::warning, fmt::format("{}: {}", spec.name, input.warning));
    if (!input.note.empty()) file.report(Severity::info, fmt::format("{}: {}", spec.name, input.note));
    return {};
  }
  if (!result.error().empty()) return fail("{}: {}; it takes {}", spec.name, result.error(), accepted);
  return fail("{} cannot be {}; it takes {}{}", spec.name,
              in_quotes(fmt::format("{}", fmt::join(words, " "))), accepted,
              too_many ? ", and a comment starts with '#'" : "");
}

// Adds to what earlier files have set.
Diagnostics read_option_lines(const TextSource& source, const AccountDirectory& accounts,
                              OptionFile& result) {
  TextFile file{source, kMaxOptionFileSize};
  std::set<std::string_view> set_here;
  while (const auto line = file.next_line()) {
    const std::string_view first_word = split_words(*line).front();
    const std::string_view name = first_word.substr(0, first_word.find_first_of("=:,;#"));
    const OptionSpec* const spec = find_option(name);
    if (spec == nullptr) {
      file.report(Severity::warning, fmt::format("unknown option {} is ignored", in_quotes(first_word)),
                  closest_option(name));
      continue;
    }
    if (const auto read = read_option_value(*spec, line->substr(name.size()), result.options, accounts, file);
        !read) {
      file.report(Severity::error, read.error());
      continue;
    }
    std::vector<std::string>& places = result.places[spec->name];
    if (spec->value.shape != OptionValue::Shape::list) {
      // To override an earlier file is what a later one is for.
      if (!set_here.insert(spec->name).second) {
        file.report(Severity::info,
                    fmt::format("{} is set again; this line replaces {}", spec->name, places[0]));
      }
      places.clear();
    }
    places.push_back(file.place());
  }
  return file.take_diagnostics();
}

void append_comment(std::string& text, std::string_view paragraph) {
  std::string line = "#";
  const std::string plain = without_backquotes(paragraph);
  for (const std::string_view word : split_at(plain, ' ')) {
    if (line.size() + 1 + word.size() > kCommentWidth) text += std::exchange(line, "#") + "\n";
    line += fmt::format(" {}", word);
  }
  text += line + "\n";
}

}  // namespace

Parsed<OptionFile> read_option_file(TextSource source, const AccountDirectory& accounts) {
  return read_option_files({std::move(source)}, accounts);
}

Parsed<OptionFile> read_option_files(const std::vector<TextSource>& sources,
                                     const AccountDirectory& accounts) {
  Parsed<OptionFile> result;
  Options& options = result.value.options;
  std::string first_with_http;
  const auto plain = [](const std::string& location) { return location.starts_with("http://"); };
  for (const TextSource& source : sources) {
    std::ranges::move(read_option_lines(source, accounts, result.value),
                      std::back_inserter(result.diagnostics));
    if (first_with_http.empty() && std::ranges::any_of(options.fabric_map, plain))
      first_with_http = source.name;
  }
  if (!options.fabric_map_http && std::erase_if(options.fabric_map, plain) > 0) {
    result.diagnostics.push_back(
        {Severity::error, first_with_http, 0,
         "fabric_map: nothing vouches for a map that comes by plain HTTP; use https://, or accept that "
         "with 'fabric_map_http yes'"});
  }
  return result;
}

std::string default_option_file_text() {
  std::string text;
  append_comment(
      text,
      "Options of acmd, at their defaults. Each line is a name and a value, and # starts a comment. "
      "ibacm can read this file too. See acmd-config(5).");
  const Options defaults;
  std::string_view section;
  for (const OptionSpec& spec : option_table()) {
    if (spec.section != section) text += fmt::format("\n# ---- {} ----\n", section = spec.section);
    text += fmt::format("\n# {}:\n", spec.name);
    append_comment(text, spec.help);
    append_comment(text, fmt::format("Takes {}.", spec.value.accepted));
    const std::vector<std::string> lines = spec.value.show(defaults);
    if (lines.empty()) append_comment(text, fmt::format("Unset: {}.", spec.unset));
    if (spec.origin == OptionSpec::Origin::acmd) append_comment(text, "ibacm ignores this option.");
    text += fmt::format("{}{} {}\n", spec.written ? "" : "# ", spec.name,
                        lines.empty() ? spec.example : std::string_view{lines[0]});
  }
  return text;
}

}  // namespace acmd
