#ifndef COTERIE_CLIENTS_CLI_PROGRAM_TEXT_SCAN_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_TEXT_SCAN_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace coterie::cli {

// For each of the program's own fields, the line on which each value begins.
using FieldLines = std::map<std::string, std::vector<uint32_t>>;

// Goes over a program in text format before the parser, which knows no limits.
// Puts letter case and line ends as the parser wants them, and moves nothing.
// Throws UnusableFile for a newer format, and for text that is cut short or
// past a limit.
FieldLines ScanText(std::string& text);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_TEXT_SCAN_H_
