// Puts into words why an AlgorithmTable has chosen an algorithm.
#include <algorithm>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "runtime/tuning/algorithm_table.h"

namespace coterie {
namespace {

std::string FormatSizeLimit(uint64_t bytes) {
  if (bytes != 0 && bytes % (1 << 20) == 0)
    return absl::StrCat(bytes >> 20, " MiB");
  if (bytes != 0 && bytes % (1 << 10) == 0)
    return absl::StrCat(bytes >> 10, " KiB");
  return absl::StrCat(bytes, " bytes");
}

std::string DescribeCliques(TopologyClass topology, LinkKind worst_link) {
  if (topology == TopologyClass::kCpu) return "CPUs";
  if (topology == TopologyClass::kCpuMachines) return "CPUs across machines";
  if (topology == TopologyClass::kOneGpu) return "ranks on one GPU";
  return absl::StrCat("GPUs linked by ", NameOf(worst_link));
}

}  // namespace

Route AlgorithmTable::ExplainStep(const Collective& call, const Step& chosen,
                                  WhyUnusable why_unusable) const {
  const Algorithm& algorithm = *chosen.algorithm;
  const uint64_t size = MessageSize(call.signature, num_ranks_);

  // The algorithms of the earlier rules that cover the call's size.
  std::set<absl::string_view> mentioned = {algorithm.name};
  std::string passed_over;
  uint64_t past_bytes = 0;
  for (const Step* step = StepsFor(call).data(); step != &chosen; ++step) {
    const Algorithm& other = *step->algorithm;
    if (size > step->max_bytes) {
      past_bytes = std::max(past_bytes, step->max_bytes);
    } else if (mentioned.insert(other.name).second) {
      absl::StrAppend(&passed_over, " It is not ", other.name, ", because ",
                      step->is_present && !CanRun(*step, call)
                          ? absl::StrCat("that needs ", other.needs)
                          : why_unusable(other),
                      ".");
    }
  }
  if (forced_name_ != nullptr && !mentioned.contains(forced_name_)) {
    absl::StrAppend(&passed_over, " It is not ", forced_name_,
                    ", because that does not serve such a call here.");
  }

  std::string reason;
  if (chosen.source == Source::kOption) {
    reason = absl::StrCat("The option algorithm=", forced_name_, " forces ");
  } else if (chosen.source == Source::kTuningFile) {
    reason = absl::StrCat("Rule ", chosen.rule_number,
                          " of the tuning file chooses ");
  } else {
    reason = absl::StrCat("The default for ",
                          DescribeCliques(topology_, worst_link_), " is ");
  }
  reason += algorithm.name;
  if (past_bytes != 0)
    absl::StrAppend(&reason, " above ", FormatSizeLimit(past_bytes));
  if (chosen.max_bytes != kAnySize) {
    absl::StrAppend(&reason, past_bytes != 0 ? " and" : "", " up to ",
                    FormatSizeLimit(chosen.max_bytes));
  }
  return {algorithm.full_name(), absl::StrCat(reason, ".", passed_over)};
}

}  // namespace coterie
