// What a CPU transport gives each local rank of a new clique.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CONNECTED_RANK_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CONNECTED_RANK_H_

#include <memory>

#include "runtime/backends/cpu/common/transport.h"
#include "runtime/backends/cpu/common/wire.h"

namespace coterie::cpu {

struct ConnectedRank {
  std::unique_ptr<Transport> transport;
  std::unique_ptr<Wire> wire;
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CONNECTED_RANK_H_
