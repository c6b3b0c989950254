// The trial transfer that tests a new peer clique before any call uses it.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_PROBE_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_PROBE_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "runtime/backends/gpu/common/gpu_stream.h"
#include "runtime/backends/gpu/peer/kernels/layout.h"
#include "runtime/backends/gpu/peer/peer_transport.h"
#include "runtime/bootstrap/bootstrap_group.h"

namespace coterie::peer {

inline constexpr size_t kProbeBlockSize = 256;
inline constexpr size_t kProbeMemorySize =
    (1 + 2 * kMaxRanks) * kProbeBlockSize;

struct ProbedRank {
  int rank;
  const cuda::Device* device;
  PeerTransport* transport;
  gpu::GpuStream* stream;
  std::byte* memory;  // kProbeMemorySize bytes on the device.
};

// Proves with the real kernels that every rank can write to and read from every
// other rank, and that all ranks' kernels can run at once. Every member of the
// clique must call this. A transfer that does not end gives DeadlineExceeded.
//
// Mapping the memory proves neither point. Traffic can be dropped after a
// mapping has succeeded. Ranks that share a GPU may also share a hardware
// queue, which runs their kernels one after the other.
absl::Status Probe(BootstrapGroup& bootstrap,
                   const std::vector<ProbedRank>& local_ranks,
                   Duration timeout);

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_PROBE_H_
