// The handles that users' own kernels need, as one rank makes and checks them.
#ifndef COTERIE_TESTS_SUPPORT_SYMMETRIC_H_
#define COTERIE_TESTS_SUPPORT_SYMMETRIC_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "coterie/coterie.hpp"
#include "coterie/kernel_abi.h"
#include "tests/support/element_type.h"
#include "tests/support/rank.h"
#include "tests/support/require.h"

namespace coterie::test {

// Every backend registers a range at a multiple of this in an Allocation.
inline constexpr size_t kPage = 4096;

// An Allocation on the rank's device.
struct SharedBuffer {
  SharedBuffer(const Rank& rank, size_t size);

  client::Allocation allocation;
  Coterie_Buffer range;
};

Coterie_Buffer PartOf(Coterie_Buffer whole, size_t offset, size_t size);

// Both wait for the rank's own stream, and for no other.
void Write(const Rank& rank, void* address, const Bytes& contents);
Bytes Read(const Rank& rank, const void* address, size_t size);

// These four are collective. A null communicator means the rank's. The first
// two skip the test where the NCCL in use cannot serve the clique.
client::SymmetricMemory MakeSymmetricMemory(
    const Rank& rank, Coterie_SymmetricMemory_Create_Args args);
client::DeviceCommunicator MakeDeviceCommunicator(
    const Rank& rank, int32_t barrier_count,
    Coterie_Communicator* communicator = nullptr);
client::Multimem MakeMultimem(const Rank& rank,
                              Coterie_Multimem_Create_Args args);
client::KernelMetadata MakeMetadata(
    const Rank& rank, const std::vector<Coterie_Buffer>& parameters,
    Coterie_KernelMetadata_Create_Args args = {});

Coterie_DeviceRequirements Barriers(int32_t count);

// One device's registry. A null communicator means the rank's.
class Registry {
 public:
  explicit Registry(const Rank& rank,
                    Coterie_MultimemNeed need = COTERIE_MULTIMEM_NEED_ANY);

  void Request(Coterie_Buffer range,
               Coterie_Communicator* communicator = nullptr) const;
  void Build() const;  // Collective.
  client::Multimem Get(Coterie_Buffer range,
                       Coterie_Communicator* communicator = nullptr) const;
  void Destroy() { registry_.reset(); }

 private:
  const Rank& rank_;
  client::MultimemRegistry registry_;
};

Coterie_SymmetricMemory_GetInfo_Args InfoOf(
    const client::SymmetricMemory& memory);
Coterie_DeviceCommunicator_GetInfo_Args InfoOf(
    const client::DeviceCommunicator& communicator);
Coterie_Multimem_GetInfo_Args InfoOf(const client::Multimem& multimem);
Coterie_KernelMetadata_GetInfo_Args InfoOf(
    const client::KernelMetadata& metadata);

// The handle's kernel argument, which must be one for coterie/kernel.h.
Coterie_KernelWindow ArgumentOf(const client::SymmetricMemory& memory);
Coterie_KernelWindow ArgumentOf(const client::Multimem& multimem);
Coterie_KernelCommunicator ArgumentOf(
    const client::DeviceCommunicator& communicator);

// Collective. Reads and writes through each of `addresses`, which must lead to
// that rank's `range`. Overwrites the ranges.
void RequireReach(Rank& rank, Coterie_Buffer range, void* const* addresses,
                  Location location = Location::current());

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_SYMMETRIC_H_
