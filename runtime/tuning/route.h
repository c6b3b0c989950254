// The route of a call: the algorithm that would run it, and the reason.
#ifndef COTERIE_RUNTIME_TUNING_ROUTE_H_
#define COTERIE_RUNTIME_TUNING_ROUTE_H_

#include <cstdint>
#include <string>

#include "runtime/collective/batch.h"

namespace coterie {

// All that decides a call's route, without its buffers.
struct CallDescription {
  // Returns the call as a backend would get it. It must not be launched.
  Collective ToCollective(int num_ranks) const;

  Operation operation;
  ElementType type;
  Reduction reduction;  // Ignored unless the operation reduces.
  // The MessageSize. It is rounded down to whole elements for each rank.
  uint64_t bytes;
  // Null for ordinary buffers. Otherwise the buffers lie at the start of this
  // window, which need not be as large as the call. Routes depend on the
  // window, because only some windows have multicast.
  const SymmetricMemory* window;
};

struct Route {
  // A static string, as `last_algorithm` would report it after the call.
  const char* algorithm;
  // Plain sentences. They name the limits of rules and never the call's own
  // size, so neighbouring sizes often have equal reasons.
  std::string reason;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_TUNING_ROUTE_H_
