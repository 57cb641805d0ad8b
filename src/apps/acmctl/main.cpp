// acmctl: the operator's tool. This is the only file that sees the command-line parser.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "apps/acmctl/command.h"
#include "apps/acmctl/output.h"
#include "base/output.h"
#include "config/diagnostic.h"

namespace acmd {
namespace {

constexpr const char* kExamples = R"(Examples:
  acmctl status
  acmctl resolve 'node[1-16]'
  acmctl resolve node7 --explain
  acmctl doctor

'acmctl COMMAND --help' tells more of each.
Exit status: 0 success, 1 not found or failed, 2 wrong usage, 3 no daemon,
4 not allowed.)";

CLI::Option* as_operand(CLI::Option* option, const std::string& name) {
  return option->required(!name.starts_with('['))->type_name("");
}

std::string without_brackets(const std::string& name) {
  return name.starts_with('[') ? name.substr(1, name.size() - 2) : name;
}

// The command that the line names, as far as it was understood, and how it is typed.
std::pair<CLI::App*, std::string> innermost(CLI::App& root) {
  std::pair<CLI::App*, std::string> found{&root, "acmctl"};
  while (!found.first->get_subcommands().empty()) {
    found.first = found.first->get_subcommands().front();
    found.second += " " + found.first->get_name();
  }
  return found;
}

std::string usage_message(CLI::App& root, const std::string& complaint) {
  const auto [app, typed] = innermost(root);
  std::vector<std::string_view> commands;
  for (const CLI::App* const command : app->get_subcommands({})) commands.push_back(command->get_name());
  const std::vector<std::string> extras = app->remaining();
  if (commands.empty() || extras.empty() || extras.front().starts_with('-')) {
    return fmt::format("{}; see '{} --help'", printable(complaint), typed);
  }
  const std::string_view meant = closest_name(extras.front(), commands);
  return fmt::format(
      "there is no command '{}'; {}", excerpt(extras.front()),
      meant.empty() ? fmt::format("see '{} --help'", typed) : fmt::format("did you mean '{}'?", meant));
}

OrStop<Exit> parse_and_run(std::vector<std::string> arguments, Command::Choice& choice) {
  CLI::App app{"Shows what acmd knows, and finds out why a resolve failed.", "acmctl"};
  app.set_version_flag("-V,--version", "acmctl " ACMD_VERSION, "Print the version and exit");
  app.footer(kExamples);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Operands");
  app.get_formatter()->label("REQUIRED", "");
  app.get_formatter()->column_width(27);
  Command root{app, choice};
  add_status_command(root);
  add_resolve_command(root);
  add_paths_command(root);
  add_cache_commands(root);
  add_mcast_commands(root);
  add_doctor_command(root);
  add_check_command(root);
  add_wait_command(root);
  add_activity_commands(root);
  add_daemon_commands(root);

  const bool json = std::ranges::find(arguments, "--json") != arguments.end();
  // The parser would take the brackets off a host list such as [1-2]n[1-4].
  for (std::string& argument : arguments) {
    if (argument.starts_with('[') && argument.ends_with(']')) argument += ' ';
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return Exit::ok;
  } catch (const CLI::ParseError& error) {
    choice.globals.json = json;
    return stop(Exit::usage, "{}", usage_message(app, error.what()));
  }
  try {
    if (choice.action) return choice.action(choice.globals);
  } catch (const Json::exception& error) {
    return stop(Exit::failed, "the daemon's answer lacks something; if acmd was upgraded, restart it ({})",
                printable(error.what()));
  }
  if (json) return stop(Exit::usage, "{}", usage_message(app, "a command is needed"));
  fmt::print(stderr, "{}", app.help());
  return Exit::usage;
}

}  // namespace

Command::Command(CLI::App& app, Choice& choice) : app_(&app), choice_(&choice) {
  app.require_subcommand(0, 1);
  app.add_flag("--json", choice.globals.json, "Print JSON");
  app.add_option("--run-dir", choice.globals.run_dir, "The sockets' place (default: $ACMD_RUN_DIR or /run)")
      ->type_name("DIR");
}

Command Command::add(const std::string& name, const std::string& summary, const std::string& examples) {
  CLI::App* const app = app_->add_subcommand(name, summary)->group("Commands");
  app->footer("Examples:\n  " + CLI::detail::find_and_replace(examples, "\n", "\n  "));
  return {*app, *choice_};
}

void Command::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

void Command::option(const std::string& names, const std::string& value_name,
                     std::optional<std::string>& value, const std::string& help) {
  app_->add_option_function<std::string>(
          names, [&value](const std::string& text) { value = text; }, help)
      ->type_name(value_name);
}

void Command::option(const std::string& names, const std::string& value_name,
                     std::vector<std::string>& values, const std::string& help) {
  app_->add_option(names, values, help)->type_name(value_name)->allow_extra_args(false);
}

void Command::operand(const std::string& name, std::string& value, const std::string& help) {
  as_operand(app_->add_option(without_brackets(name), value, help), name);
}

void Command::operands(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  as_operand(app_->add_option(without_brackets(name), values, help), name);
}

void Command::describe(const std::string& text) { app_->footer(text + "\n\n" + app_->get_footer()); }

void Command::set_stop_status(Exit exit) {
  app_->preparse_callback([choice = choice_, exit](size_t) { choice->stop_status = exit; });
}

void Command::on_run(Action action) {
  app_->callback([choice = choice_, action = std::move(action)] { choice->action = action; });
}

}  // namespace acmd

int main(int argc, char** argv) {
  using acmd::Exit;
  const char* const run_dir = std::getenv("ACMD_RUN_DIR");
  acmd::Command::Choice choice{{run_dir != nullptr && *run_dir != '\0' ? run_dir : "/run"}};
  try {
    const acmd::OrStop<Exit> outcome = acmd::parse_and_run({argv + 1, argv + argc}, choice);
    const Exit exit = outcome ? *outcome : outcome.error().exit;
    if (!outcome && choice.globals.json) {
      acmd::print_json({{"error", {{"code", acmd::name_of(exit)}, {"message", outcome.error().message}}}});
    }
    acmd::flush_output();
    if (!outcome) fmt::print(stderr, "acmctl: {}\n", outcome.error().message);
    return static_cast<int>(outcome ? exit : choice.stop_status.value_or(exit));
  } catch (const std::exception& error) {
    // Output that cannot be written.
    std::fprintf(stderr, "acmctl: %s\n", error.what());
    return static_cast<int>(Exit::failed);
  }
}
