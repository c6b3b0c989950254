#ifndef COTERIE_CLIENTS_CLI_PROGRAM_TEXT_SCAN_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_TEXT_SCAN_H_

#include <string>

namespace coterie::cli {

// Goes over a program in text format before the parser, which knows no limits.
// Puts letter case and line ends as the parser wants them, and moves nothing.
// Throws UnusableFile for a newer format, and for text past a limit.
void ScanText(std::string& text);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_TEXT_SCAN_H_
