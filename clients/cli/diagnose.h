// `coterie diagnose`: who diverged and where, from a folder of flight records.
#ifndef COTERIE_CLIENTS_CLI_DIAGNOSE_H_
#define COTERIE_CLIENTS_CLI_DIAGNOSE_H_

#include "clients/cli/command_line.h"

namespace coterie::cli {

Command DiagnoseCommand();

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_DIAGNOSE_H_
