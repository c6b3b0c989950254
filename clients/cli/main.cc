// The `coterie` command: the list of its subcommands.
#include "clients/cli/bench/command.h"
#include "clients/cli/check/command.h"
#include "clients/cli/diagnose/command.h"
#include "clients/cli/exec.h"
#include "clients/cli/info.h"
#include "clients/cli/program/command.h"
#include "clients/cli/support/command_line.h"
#include "clients/cli/support/environment.h"
#include "clients/cli/tune/command.h"

int main(int argc, char** argv) {
  namespace cli = coterie::cli;
  // The program of `exec` must not inherit the settings for this one's ranks.
  if (!cli::IsExec(argc, argv)) cli::PrepareEnvironment();
  const int num_own = cli::CountOwnArguments(argc, argv);
  return cli::RunCommandLine(
      num_own, argv,
      {.name = "coterie",
       .description =
           "Inspect, check and benchmark the Coterie collectives plugin",
       .footer = "Each subcommand has its own --help. The plugin is the "
                 "libcoterie.so that came\nwith this program, unless "
                 "COTERIE_PLUGIN names another.",
       .subcommands = {cli::InfoCommand(), cli::CheckCommand(argv),
                       cli::BenchCommand(argv), cli::TuneCommand(argv),
                       cli::ProgramCommand(), cli::DiagnoseCommand(),
                       cli::ExecCommand(argv + num_own)}});
}
