// The rules that say which algorithm serves which call. docs/tuning.md
// describes them to users.
#ifndef COTERIE_RUNTIME_TUNING_TUNING_H_
#define COTERIE_RUNTIME_TUNING_TUNING_H_

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "runtime/base/choice.h"
#include "runtime/collective/operation.h"
#include "runtime/tuning/algorithm.h"

namespace coterie {

// The kinds of clique that have separate rules. The fastest algorithm on one
// kind need not be the fastest on another.
enum class TopologyClass : uint8_t {
  kCpu,
  kOneGpu,
  kSeparateGpus,
  kCpuMachines
};

inline constexpr Choice<TopologyClass> kTopologyClasses[] = {
    {"cpu", TopologyClass::kCpu},
    {"one_gpu", TopologyClass::kOneGpu},
    {"separate_gpus", TopologyClass::kSeparateGpus},
    {"cpu_machines", TopologyClass::kCpuMachines}};

inline Algorithm::Device DeviceOf(TopologyClass topology) {
  return topology == TopologyClass::kCpu ||
                 topology == TopologyClass::kCpuMachines
             ? Algorithm::Device::kCpu
             : Algorithm::Device::kGpu;
}

// The calls that a rule applies to, by whether their buffers are in symmetric
// memory.
enum class Buffers : uint8_t { kAny, kOrdinary, kSymmetric };

// One rule of a tuning file.
struct TuningRule {
  // Whether the rule applies to cliques of that class and size.
  bool Covers(TopologyClass clique_topology, int clique_size) const {
    return topology == clique_topology &&
           (num_ranks == 0 || num_ranks == clique_size);
  }

  TopologyClass topology;
  int num_ranks;  // Zero means any.
  Operation operation;
  Buffers buffers;
  // The largest MessageSize that the rule applies to.
  uint64_t max_bytes;
  const char* algorithm;  // The name, as the registry spells it.
};

// Returns a short text that differs for different rules, so that ranks can
// compare their tuning files.
std::string Summarize(absl::Span<const TuningRule> rules);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_TUNING_TUNING_H_
