// Prints the results of checks as text or as JSON lines.
#include "clients/cli/check/result.h"

#include <array>
#include <cmath>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace coterie::cli::check {

void PrintStart(const std::string& check, double seconds, bool json) {
  const std::string line = absl::StrFormat("[%5.1f s] %s", seconds, check);
  if (json) {
    std::cerr << line + "\n";
  } else {
    PrintLine(line);
  }
}

void PrintResult(const std::string& check, const Result& result, double seconds,
                 bool json) {
  constexpr std::array kStatusNames = {"ok", "skipped", "slow", "failed"};
  const char* status = kStatusNames.at(result.status);
  if (result.status == Result::kFailed) {
    std::cerr << absl::StrCat("coterie: check ", check,
                              " failed: ", result.detail, "\n");
  }
  if (json) {
    Json line = {{"check", check},
                 {"status", status},
                 {"detail", result.detail},
                 {"seconds", std::round(seconds * 1e3) / 1e3}};
    line.update(result.fields);
    PrintJsonLine(line);
    return;
  }
  for (const std::string& line : result.lines) PrintLine("    " + line);
  PrintLine(absl::StrCat("    ", status, ": ", result.detail));
}

}  // namespace coterie::cli::check
