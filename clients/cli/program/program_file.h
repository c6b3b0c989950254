#ifndef COTERIE_CLIENTS_CLI_PROGRAM_PROGRAM_FILE_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_PROGRAM_FILE_H_

#include <string>

#include "clients/cli/program/program.pb.h"
#include "clients/common/api.h"

namespace coterie::cli {

// A program that the plugin has checked, and the same for the command to read.
struct ProgramFile {
  client::Program program;
  proto::Program message;
};

// Reads a saved program, or one in protobuf's text format. What it throws names
// the file, and in text the line.
ProgramFile ReadProgramFile(const std::string& path);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_PROGRAM_FILE_H_
