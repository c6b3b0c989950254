#include "clients/cli/bench.h"
#include "clients/cli/command_line.h"
#include "clients/cli/diagnose.h"
#include "clients/cli/environment.h"
#include "clients/cli/info.h"
#include "clients/cli/program/command.h"

int main(int argc, char** argv) {
  namespace cli = coterie::cli;
  cli::PrepareEnvironment();
  return cli::RunCommandLine(
      argc, argv,
      {.name = "coterie",
       .description = "Inspect and benchmark the Coterie collectives plugin",
       .footer = "Each subcommand has its own --help. The plugin is the "
                 "libcoterie.so that came\nwith this program, unless "
                 "COTERIE_PLUGIN names another.",
       .subcommands = {cli::InfoCommand(), cli::BenchCommand(argv),
                       cli::ProgramCommand(), cli::DiagnoseCommand()}});
}
