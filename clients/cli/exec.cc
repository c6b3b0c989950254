// Preloads the drop-in for NCCL, and replaces this process with the program.
#include "clients/cli/exec.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/support/environment.h"
#include "clients/cli/support/output.h"
#include "clients/cli/support/values.h"

namespace coterie::cli {
namespace {

// The statuses of a shell.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

std::filesystem::path FindDropIn() {
  // It is under the same prefix, or in the same build tree.
  if (const auto found =
          FindNearProgram("libnccl.so.2", {"../lib/coterie-nccl", "../nccl"}))
    return *found;
  throw std::runtime_error(
      "this installation has no drop-in for NCCL, which needs a build with "
      "CUDA");
}

// Puts `entry` at the start of a list in the environment.
std::string WithFirstEntry(const char* variable, const std::string& entry) {
  std::string list = GetVariable(variable).value_or("");
  if (list == entry || list.starts_with(entry + ":")) return list;
  return absl::StrCat(entry, list.empty() ? "" : ":", list);
}

std::map<std::string, std::string> DropInVariables() {
  const std::filesystem::path drop_in = FindDropIn();
  if (drop_in.string().find_first_of(":;$") != std::string::npos) {
    throw std::runtime_error(absl::StrCat(
        "the dynamic linker would misread the path ", drop_in.string(),
        "; install Coterie in a folder whose path has no ':', ';' or '$'"));
  }
  if (drop_in.string().find(' ') == std::string::npos)
    return {{"LD_PRELOAD", WithFirstEntry("LD_PRELOAD", drop_in)}};
  // A space would end an entry of LD_PRELOAD.
  return {{"LD_PRELOAD", WithFirstEntry("LD_PRELOAD", drop_in.filename())},
          {"LD_LIBRARY_PATH",
           WithFirstEntry("LD_LIBRARY_PATH", drop_in.parent_path())}};
}

int PrintVariables() {
  for (const auto& [name, value] : DropInVariables()) {
    PrintLine(absl::StrCat("export ", name, "='",
                           absl::StrReplaceAll(value, {{"'", "'\\''"}}), "'"));
  }
  return kExitSuccess;
}

int BecomeProgram(char** program) {
  for (const auto& [name, value] : DropInVariables())
    setenv(name.c_str(), value.c_str(), 1);
  execvp(program[0], program);
  const int error = errno;
  absl::FPrintF(stderr, "coterie: cannot run %s: %s\n", program[0],
                std::strerror(error));
  return error == ENOENT ? kExitNotFound : kExitCannotRun;
}

}  // namespace

bool IsExec(int argc, char** argv) {
  return argc > 1 && std::string_view(argv[1]) == "exec";
}

int CountOwnArguments(int argc, char** argv) {
  if (!IsExec(argc, argv)) return argc;
  int count = 2;
  while (count < argc && argv[count][0] == '-' &&
         std::string_view(argv[count]) != "--")
    ++count;
  return count;
}

Command ExecCommand(char** program) {
  if (*program != nullptr && std::string_view(*program) == "--") ++program;
  const auto prints = std::make_shared<bool>(false);
  Flag print_env =
      Switch("--print-env", "Print the variables for a shell, and run nothing",
             *prints);
  // A variable would keep every later `coterie exec` from running its program.
  print_env.has_variable = false;
  return {.name = "exec",
          .description = "Run a program with Coterie in the place of its NCCL",
          .footer =
              "The program and its arguments come last, and are passed on as "
              "they are:\n  coterie exec [--] COMMAND...",
          .flags = {print_env},
          .run = [prints, program] {
            if (*prints) return PrintVariables();
            if (*program == nullptr)
              throw UsageError("exec needs a command to run; see --help");
            return BecomeProgram(program);
          }};
}

}  // namespace coterie::cli
