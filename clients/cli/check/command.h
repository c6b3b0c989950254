// `coterie check`: tells whether Coterie is right and fast on this machine.
#ifndef COTERIE_CLIENTS_CLI_CHECK_COMMAND_H_
#define COTERIE_CLIENTS_CLI_CHECK_COMMAND_H_

#include "clients/cli/support/command_line.h"

namespace coterie::cli {

// `argv` is the command line, which is needed to start ranks as processes.
Command CheckCommand(char** argv);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_CHECK_COMMAND_H_
