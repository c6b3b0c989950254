// Creates symmetric memory, multimems, signals and device communicators, which
// users' own kernels need. The checks here are the same for every backend.
//
// The creating functions are collective, and succeed or fail on all ranks
// together. Their results must not outlive `rank`. coterie.h has the contracts.
#ifndef COTERIE_RUNTIME_CLIQUE_REGISTRATION_H_
#define COTERIE_RUNTIME_CLIQUE_REGISTRATION_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/clique/local_rank.h"
#include "runtime/collective/one_sided.h"
#include "runtime/collective/symmetric_memory.h"

namespace coterie {

// The values are those of COTERIE_MULTIMEM_NEED_*.
enum class MultimemNeed : uint8_t { kHardware, kAny, kSoftware };

const char* NameOf(MultimemNeed need);

// These two checks involve no other rank.
absl::StatusOr<MultimemNeed> CheckMultimemNeed(int32_t need);
absl::Status CheckRange(const char* field, const MemoryRange& range);

// Like ncclCommWindowRegister. The rank's collectives use the window whenever
// their buffers lie in it.
absl::StatusOr<std::shared_ptr<const SymmetricMemory>> RegisterMemory(
    LocalRank& rank, const MemoryRange& range);

// Like XLA's CollectiveMultimem::Allocate. The result is symmetric memory, but
// only users' kernels use it: it is not a window for collectives.
absl::StatusOr<std::shared_ptr<const SymmetricMemory>> CreateMultimem(
    LocalRank& rank, const MemoryRange& range, int32_t need);

// Launches may go on using the result after it has been destroyed.
absl::StatusOr<Signals> CreateSignals(LocalRank& rank, int32_t count);

// Like ncclDevCommCreate. A rank whose requirements are invalid passes its
// error as `requirements`, so that all ranks fail together.
absl::StatusOr<std::shared_ptr<const DeviceCommunicator>>
CreateDeviceCommunicator(
    LocalRank& rank, const absl::StatusOr<DeviceRequirements>& requirements);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_REGISTRATION_H_
