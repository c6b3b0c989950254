// The result of one check, and how it is printed.
#ifndef COTERIE_CLIENTS_CLI_CHECK_RESULT_H_
#define COTERIE_CLIENTS_CLI_CHECK_RESULT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "clients/cli/support/json_line.h"

namespace coterie::cli::check {

struct Result {
  // From best to worst.
  enum Status : uint8_t { kOk, kSkipped, kSlow, kFailed };

  Status status = kOk;
  std::string detail;  // What was checked, or the reason for the status.
  // Further facts: `lines` for people, and `fields` for --json.
  std::vector<std::string> lines;
  Json fields = Json::object();
  // Whether the time limit has cut the check short, or kept it from starting.
  bool is_out_of_time = false;
};

inline Result Skipped(const std::string& reason) {
  return {.status = Result::kSkipped, .detail = reason};
}

// Shows that a check has started, `seconds` into the run.
void PrintStart(const std::string& check, double seconds, bool json);

// `seconds` is how long the check took. A failure also goes to standard error.
void PrintResult(const std::string& check, const Result& result, double seconds,
                 bool json);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_RESULT_H_
