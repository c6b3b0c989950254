// Reads a program from a file, in either of protobuf's formats.
#ifndef COTERIE_CLIENTS_CLI_PROGRAM_PROGRAM_FILE_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_PROGRAM_FILE_H_

#include <string>

#include "clients/cli/program/program.pb.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

// A program as the plugin's handle, and as a message for the command to read.
struct ProgramFile {
  client::Program program;
  proto::Program message;
};

// Reads and checks a saved program, or a program in text format. Throws an
// error that names the file, and for text also the line.
ProgramFile ReadProgramFile(const std::string& path);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_PROGRAM_FILE_H_
