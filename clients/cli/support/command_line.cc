// Parses the command line with CLI11. No other file includes CLI11, because it
// is slow to compile.
#include "clients/cli/support/command_line.h"

#include <exception>
#include <iostream>
#include <new>
#include <utility>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/support/values.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {
namespace {

constexpr size_t kHelpIndent = 28;
constexpr size_t kHelpWidth = 80 - kHelpIndent;

bool IsPositional(const Flag& flag) { return !flag.names.starts_with('-'); }

std::string LongName(const Flag& flag) {
  if (IsPositional(flag)) return flag.names;
  return flag.names.substr(flag.names.find("--"));
}

std::string VariableName(const Flag& flag) {
  return "COTERIE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                          LongName(flag), {{"--", ""}, {"-", "_"}}));
}

std::string Wrap(std::string text) {
  for (size_t line = 0; text.size() - line > kHelpWidth;) {
    const size_t space = text.rfind(' ', line + kHelpWidth);
    if (space == std::string::npos || space < line) break;
    text[space] = '\n';
    line = space + 1;
  }
  return text;
}

void Declare(const Command& command, CLI::App& app) {
  app.footer(command.footer);
  for (const Flag& flag : command.flags) {
    if (IsPositional(flag)) {
      app.add_option(flag.names)->description(Wrap(flag.help))->required();
      continue;
    }
    CLI::Option* option =
        flag.placeholder.empty()
            ? app.add_flag(flag.names)
            : app.add_option(flag.names)->type_name(flag.placeholder);
    option->description(Wrap(flag.help))->take_all();
  }
  app.require_subcommand(0, 1);
  for (const Command& subcommand : command.subcommands) {
    Declare(subcommand,
            *app.add_subcommand(subcommand.name, subcommand.description));
  }
}

void Set(const Flag& flag, const std::string& source, const std::string& text) {
  try {
    flag.set(text);
  } catch (const UsageError& error) {
    throw UsageError(source + ": " + error.what());
  }
}

// The words that lead to `app`, such as "coterie program".
std::string CommandPath(const CLI::App* app) {
  if (app == nullptr) return "";
  const std::string before = CommandPath(app->get_parent());
  return absl::StrCat(before, before.empty() ? "" : " ", app->get_name());
}

int Run(const Command& command, const CLI::App& app) {
  for (const Flag& flag : command.flags) {
    const auto& uses = app.get_option(LongName(flag))->results();
    for (const std::string& text : uses) Set(flag, LongName(flag), text);
    if (!uses.empty() || !flag.has_variable) continue;
    if (const auto text = GetVariable(VariableName(flag))) {
      Set(flag, VariableName(flag), *text);
    }
  }
  for (const Command& subcommand : command.subcommands) {
    const CLI::App& subapp = *app.get_subcommand(subcommand.name);
    if (subapp.parsed()) return Run(subcommand, subapp);
  }
  if (command.run) return command.run();
  std::cerr << app.help(CommandPath(app.get_parent()));
  return kExitUsage;
}

int ParseAndRun(int argc, char** argv, const Command& program) {
  CLI::App app(program.description, program.name);
  app.get_formatter()->column_width(kHelpIndent);
  app.set_version_flag("--version", program.name + " " COTERIE_VERSION);
  Declare(program, app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(absl::StrCat(error.what(), "; see --help"));
  }
  return Run(program, app);
}

}  // namespace

Flag Switch(std::string names, std::string help, bool& target) {
  return {std::move(names), "", std::move(help),
          [&target](std::string_view text) { target = ParseSwitch(text); }};
}

int RunCommandLine(int argc, char** argv, const Command& program) {
  const auto fail = [&](const char* message, int status) {
    // One write, so that the messages of several ranks do not interleave.
    std::cerr << absl::StrCat(program.name, ": ", message, "\n");
    return status;
  };
  try {
    return ParseAndRun(argc, argv, program);
  } catch (const UsageError& error) {
    return fail(error.what(), kExitUsage);
  } catch (const client::Error& error) {
    const bool refused = error.code() == COTERIE_CODE_INVALID_ARGUMENT;
    return fail(error.what(), refused ? kExitUsage : kExitFailure);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", kExitFailure);
  } catch (const std::exception& error) {
    return fail(error.what(), kExitFailure);
  }
}

}  // namespace coterie::cli
