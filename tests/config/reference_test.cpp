// The reference in the docs and in the manual page is made from the option table. After a change to the
// table, run this test with ACMD_UPDATE_DOCS=1 in the environment to write both anew.
#include <sstream>

#include "config/address_file.h"
#include "config/hosts_file.h"
#include "config/route_file.h"
#include "tests/config/support.h"

namespace acmd {
namespace {

std::string takes(const OptionSpec& spec) {
  const bool adds_up = spec.value.shape == OptionValue::Shape::list;
  return fmt::format("Takes {}.{}", spec.value.accepted, adds_up ? " Several lines add up." : "");
}

std::string default_of(const OptionSpec& spec) {
  const auto lines = spec.value.show({});
  return lines.empty() ? fmt::format("unset: {}", spec.unset) : fmt::format("`{}`", lines[0]);
}

std::string restart_of(const OptionSpec& spec) {
  return spec.change == OptionSpec::Change::restart ? " Needs a restart." : "";
}

std::string remarks(const OptionSpec& spec) {
  return (spec.origin == OptionSpec::Origin::acmd ? " ibacm ignores it." : "") + restart_of(spec);
}

std::string markdown_reference() {
  std::string text;
  std::string_view section;
  for (const OptionSpec& spec : option_table()) {
    if (spec.section != section) {
      text +=
          fmt::format("\n### {}\n\n| option | default | meaning |\n|---|---|---|\n", section = spec.section);
    }
    text += fmt::format("| `{}`{} | {} | {} {}{} |\n", spec.name,
                        spec.origin == OptionSpec::Origin::acmd ? "†" : "", default_of(spec), spec.help,
                        takes(spec), restart_of(spec));
  }
  return text + "\n";
}

std::string scdoc_of(const std::string& text) { return replaced(replaced(text, "_", "\\_"), "`", "*"); }

std::string scdoc_reference() {
  std::string text;
  std::string_view section;
  for (const OptionSpec& spec : option_table()) {
    if (spec.section != section) text += fmt::format("\n## {}\n", section = spec.section);
    text += scdoc_of(fmt::format("\n`{}` ({})\n\t{}\n\n\t{}{}\n", spec.name, default_of(spec), spec.help,
                                 takes(spec), remarks(spec)));
  }
  return text + "\n";
}

std::string source_file(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream{ACMD_SOURCE_DIR "/" + name}.rdbuf();
  return text.str();
}

void expect_between(const std::string& name, const std::string& start, const std::string& end,
                    const std::string& reference) {
  std::string text = source_file(name);
  ASSERT_TRUE(mentions(text, start));
  ASSERT_TRUE(mentions(text, end));
  const size_t from = text.find(start) + start.size();
  const size_t size = text.find(end) - from;
  if (std::getenv("ACMD_UPDATE_DOCS") != nullptr) {
    std::ofstream{ACMD_SOURCE_DIR "/" + name} << text.replace(from, size, reference);
  } else {
    EXPECT_EQ(text.substr(from, size), reference)
        << "Run this test with ACMD_UPDATE_DOCS=1 to update " << name;
  }
}

TEST(Reference, TheDocsAgreeWithTheTable) {
  expect_between("docs/configuration.md", "<!-- Made from src/config/option_table.cpp. -->\n",
                 "<!-- End of the options. -->\n", markdown_reference());
}

TEST(Reference, TheManualPageAgreesWithTheTable) {
  expect_between("man/acmd-config.5.scd", "; Made from src/config/option_table.cpp.\n",
                 "; End of the options.\n", scdoc_reference());
}

// The first block of code under a heading of the docs.
TextSource example_under(const std::string& docs, const std::string& heading) {
  const size_t from = docs.find("```\n", docs.find("\n## " + heading + "\n")) + 4;
  return TextSource::memory(heading, std::string_view{docs}.substr(from, docs.find("```", from) - from));
}

TEST(Reference, TheExamplesReadWithNoWarning) {
  const std::string docs = source_file("docs/configuration.md");
  EXPECT_EQ(said(read_option_file(example_under(docs, "Options")).diagnostics), "");
  EXPECT_EQ(said(read_address_file(example_under(docs, "Addresses"), {}).diagnostics), "");
  EXPECT_EQ(said(read_hosts_file(example_under(docs, "Hosts file")).diagnostics), "");
  EXPECT_EQ(said(check_route_file(example_under(docs, "Route file"))), "");
}

}  // namespace
}  // namespace acmd
