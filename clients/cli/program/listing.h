// A program in words.
#ifndef COTERIE_CLIENTS_CLI_PROGRAM_LISTING_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_LISTING_H_

#include <string>

#include "clients/cli/program/program_file.h"

namespace coterie::cli {

// Such as "all_gather start", or "call".
std::string KindOf(const proto::Thunk& thunk);

// Such as: 7 "all-gather.3"
std::string TitleOf(const proto::Thunk& thunk);

// Such as "5 thunks on 4 devices (2 replicas of 2 partitions), 3 allocations of
// 12 KiB".
std::string Summarize(const proto::Program& program);

void PrintListing(const ProgramFile& file);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_LISTING_H_
