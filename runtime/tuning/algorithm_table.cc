// Merges the forced algorithm, the tuning file and the defaults into one table.
#include "runtime/tuning/algorithm_table.h"

#include <algorithm>

#include "runtime/tuning/default_tuning.h"
#include "runtime/tuning/topology_class.h"

namespace coterie {

AlgorithmTable::AlgorithmTable(absl::Span<const absl::string_view> backends,
                               const Topology& topology,
                               const TuningOptions& options)
    : AlgorithmTable(backends, ClassOf(topology), topology.num_ranks(), options,
                     topology.WorstLink(), topology.HasConsecutiveRanks()) {}

AlgorithmTable::AlgorithmTable(absl::Span<const absl::string_view> backends,
                               TopologyClass topology, int num_ranks,
                               const TuningOptions& options,
                               LinkKind worst_link, bool has_consecutive_ranks)
    : topology_(topology),
      num_ranks_(num_ranks),
      worst_link_(worst_link),
      forced_name_(FindAlgorithmName(options.algorithm)) {
  const auto find = [&](absl::string_view name) {
    for (const absl::string_view backend : backends) {
      if (const Algorithm* found = Algorithm::Find(backend, name)) return found;
    }
    return Algorithm::Find(DeviceOf(topology), name);
  };
  const Algorithm* forced = find(options.algorithm);
  // The search for a fallback covers all backends, since the fallback applies
  // even if this table lacks the forced algorithm. For example, forcing
  // `multimem` on the backend `host` forces `direct`.
  const Algorithm* fallback = nullptr;
  for (const Algorithm* algorithm : Algorithm::All()) {
    if (algorithm->name == options.algorithm &&
        algorithm->forced_fallback != nullptr)
      fallback = find(algorithm->forced_fallback);
  }

  for (const OperationInfo& info : kOperations) {
    const Operation operation = info.value;
    for (const bool is_symmetric : {false, true}) {
      const auto add = [&](const Algorithm* algorithm, uint64_t max_bytes,
                           Source source, int rule_number = 0) {
        if (algorithm == nullptr || !algorithm->Serves(operation, is_symmetric))
          return;
        steps_[IndexOf(operation)][is_symmetric].push_back(
            {max_bytes,
             algorithm,
             {num_ranks, options.reproducible, algorithm == forced},
             std::ranges::count(backends, algorithm->backend()) != 0,
             source,
             rule_number});
      };
      add(forced, kAnySize, Source::kOption);
      add(fallback, kAnySize, Source::kOption);

      const Buffers other_buffers =
          is_symmetric ? Buffers::kOrdinary : Buffers::kSymmetric;
      int rule_number = 0;
      for (const TuningRule& rule : options.tuning) {
        ++rule_number;
        if (rule.Covers(topology, num_ranks) && rule.operation == operation &&
            rule.buffers != other_buffers) {
          add(find(rule.algorithm), rule.max_bytes, Source::kTuningFile,
              rule_number);
        }
      }
      for (const DefaultRule& rule :
           DefaultRules(topology, num_ranks, worst_link, has_consecutive_ranks,
                        options.max_blocks, operation))
        add(find(rule.algorithm), rule.max_bytes, Source::kDefault);
    }
  }
}

bool TuningOptions::NamesAlgorithmOf(absl::string_view backend,
                                     const Topology& topology) const {
  return Algorithm::Find(backend, algorithm) != nullptr ||
         std::ranges::any_of(tuning, [&](const TuningRule& rule) {
           return rule.Covers(ClassOf(topology), topology.num_ranks()) &&
                  Algorithm::Find(backend, rule.algorithm) != nullptr;
         });
}

}  // namespace coterie
