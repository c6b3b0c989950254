// Classifies a clique's topology, which decides the tuning rules that apply to
// it.
#ifndef COTERIE_RUNTIME_TUNING_TOPOLOGY_CLASS_H_
#define COTERIE_RUNTIME_TUNING_TOPOLOGY_CLASS_H_

#include "runtime/bootstrap/topology.h"
#include "runtime/tuning/tuning.h"

namespace coterie {

inline TopologyClass ClassOf(const Topology& topology) {
  if (!topology.has_gpus()) {
    return topology.num_machines() == 1 ? TopologyClass::kCpu
                                        : TopologyClass::kCpuMachines;
  }
  return topology.HasOneGpu() ? TopologyClass::kOneGpu
                              : TopologyClass::kSeparateGpus;
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_TUNING_TOPOLOGY_CLASS_H_
