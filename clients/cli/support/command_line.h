// Parses a command line from a description of commands and flags, and runs it.
#ifndef COTERIE_CLIENTS_CLI_SUPPORT_COMMAND_LINE_H_
#define COTERIE_CLIENTS_CLI_SUPPORT_COMMAND_LINE_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace coterie::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;  // A wrong result, or a failed call.
inline constexpr int kExitUsage = 2;

// A flag that is left out takes its value from the environment:
// COTERIE_MAX_BYTES for --max-bytes. A name without a dash declares a
// positional argument, which is required and has no variable.
struct Flag {
  std::string names;        // "--json", "-e,--max-bytes", or "FOLDER".
  std::string placeholder;  // "SIZE". Empty for a switch or a positional.
  std::string help;
  // Called for each use of the flag, in order. May throw UsageError.
  std::function<void(std::string_view)> set;
  bool has_variable = true;  // If false, only the command line sets the flag.
};

Flag Switch(std::string names, std::string help, bool& target);

// `run` returns the exit status. It is empty for a command with subcommands.
struct Command {
  std::string name;
  std::string description;
  std::string footer;
  std::vector<Flag> flags;
  std::function<int()> run;
  std::vector<Command> subcommands;
};

// Sets the flags, runs the command or the subcommand that the arguments name,
// and returns the exit status. Answers --help and --version, and reports
// exceptions on standard error.
int RunCommandLine(int argc, char** argv, const Command& program);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_SUPPORT_COMMAND_LINE_H_
