// `coterie exec`: runs a program with Coterie in the place of its NCCL.
#ifndef COTERIE_CLIENTS_CLI_EXEC_H_
#define COTERIE_CLIENTS_CLI_EXEC_H_

#include "clients/cli/support/command_line.h"

namespace coterie::cli {

bool IsExec(int argc, char** argv);

// Returns how many of the arguments are coterie's own. For `exec`, the rest are
// the program and its arguments, which must not be parsed.
int CountOwnArguments(int argc, char** argv);

// `program` points to those remaining arguments, which end with a null pointer.
Command ExecCommand(char** program);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_EXEC_H_
