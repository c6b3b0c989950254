// Lists the operations that `coterie check` has, and parses --checks.
#include "clients/cli/check/config.h"

#include <functional>

#include "absl/strings/ascii.h"
#include "clients/cli/check/nccl_baseline.h"

namespace coterie::cli::check {
namespace {

Selection ParseSelection(const std::string& item) {
  if (const size_t slash = item.find('/'); slash != std::string::npos) {
    const std::string family = item.substr(0, slash);
    std::string member = absl::AsciiStrToLower(item.substr(slash + 1));
    absl::StripAsciiWhitespace(&member);
    if (Spells(family, {"speed"})) {
      std::vector<Operation> timed = CheckedOperations();
      std::erase_if(timed, std::not_fn(HasNcclBaseline));
      return {
          Group::kSpeed,
          "speed/" + std::string(ParseChoice(member, timed).name.canonical)};
    }
    if (!member.empty() && Spells(family, {"algorithm"}))
      return {Group::kAlgorithms, "algorithm/" + member};
    if (!member.empty() && Spells(family, {"path"})) return {Group::kAlways};
  }
  return {ParseChoice(item, kGroups,
                      ", algorithm/NAME, speed/OP, path/NAME, several of them "
                      "with commas, or all")
              .id};
}

}  // namespace

std::vector<Operation> CheckedOperations() {
  std::vector<Operation> operations(kOperations.begin(), kOperations.end());
  std::erase_if(operations, [](const Operation& operation) {
    return operation.id == Operation::kBarrier;
  });
  return operations;
}

std::vector<Selection> ParseChecks(std::string_view text) {
  std::vector<Selection> checks;
  if (SpellsAll(text)) {
    for (const Group& group : kGroups) checks.push_back({group.id});
    return checks;
  }
  for (const std::string& item : ParseList(text))
    checks.push_back(ParseSelection(item));
  return checks;
}

}  // namespace coterie::cli::check
