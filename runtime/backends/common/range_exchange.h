// The part of registering symmetric memory that CPUs and GPUs share.
#ifndef COTERIE_RUNTIME_BACKENDS_COMMON_RANGE_EXCHANGE_H_
#define COTERIE_RUNTIME_BACKENDS_COMMON_RANGE_EXCHANGE_H_

#include <cstddef>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/collective/symmetric_memory.h"

namespace coterie {

// What a rank tells the others about its range.
struct RangeOffer {
  std::byte* data;  // An address in the owner's process.
  size_t size;
  // A serialized message with whatever else the backend needs to map the range.
  std::string location;
  // Not owned. Only ranks in other processes receive it.
  std::optional<int> descriptor;
};

// Makes another rank's non-empty range accessible to this rank, and returns its
// address here. Adds whatever keeps the address valid to `resources`.
using ReachRange = absl::FunctionRef<absl::StatusOr<std::byte*>(
    const Member& owner, const RangeOffer& offer, Resources& resources)>;

// Every rank must call. Each member of `bootstrap` must be a single rank.
// Ranges on other machines get null addresses. The caller still has to set up
// multicast and the kernel argument in the result.
absl::StatusOr<SymmetricMemory> ExchangeRanges(
    BootstrapGroup& bootstrap, const absl::StatusOr<RangeOffer>& own,
    ReachRange reach);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKENDS_COMMON_RANGE_EXCHANGE_H_
