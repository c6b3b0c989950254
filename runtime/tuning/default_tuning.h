// The rules that apply where no tuning file says otherwise.
#ifndef COTERIE_RUNTIME_TUNING_DEFAULT_TUNING_H_
#define COTERIE_RUNTIME_TUNING_DEFAULT_TUNING_H_

#include <cstdint>
#include <vector>

#include "runtime/bootstrap/link_kind.h"
#include "runtime/tuning/tuning.h"

namespace coterie {

struct DefaultRule {
  const char* algorithm;
  uint64_t max_bytes = kAnySize;
};

// Returns the rules for one operation, in order. The first rule that applies to
// a call wins. AlgorithmTable skips a rule if the backend lacks its algorithm,
// or if the algorithm does not serve the operation or the buffers. The last
// rule takes any call. `worst_link` matters only for separate GPUs,
// `has_consecutive_ranks` (see Topology) only for CPUs across machines, and the
// option `max_blocks` only for one GPU.
std::vector<DefaultRule> DefaultRules(TopologyClass topology, int num_ranks,
                                      LinkKind worst_link,
                                      bool has_consecutive_ranks,
                                      int max_blocks, Operation operation);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_TUNING_DEFAULT_TUNING_H_
