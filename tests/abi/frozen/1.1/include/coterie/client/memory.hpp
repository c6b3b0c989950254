// Part of coterie/coterie.hpp: memory that all ranks can reach.
#ifndef COTERIE_CLIENT_MEMORY_HPP_
#define COTERIE_CLIENT_MEMORY_HPP_

#include <cstddef>
#include <string>

#include "coterie/client/error.hpp"
#include "coterie/client/handles.hpp"
#include "coterie/client/table.hpp"
#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

// Memory that other processes and GPUs can map, with its owner.
struct AllocatedBuffer {
  Allocation allocation;
  Coterie_Buffer range{};

  // The start of the memory, as elements of type T.
  template <typename T>
  T* data() const {
    return static_cast<T*>(range.data);
  }
};

// Allocates `size` bytes with unspecified contents: on the GPU
// `device_ordinal`, or in shared memory on "host".
inline AllocatedBuffer MakeAllocation(const Client& client, size_t size,
                                      int device_ordinal = 0) {
  Coterie_Allocation_Create_Args args{};
  args.client = client.get();
  args.size = size;
  args.device_ordinal = device_ordinal;
  const auto made = Allocation_Create(args);
  return {Allocation(made.allocation), {made.data, size}};
}

// Collective. Registers a range of the same size on every rank, so that every
// rank can address every other rank's range. Between processes, the range
// should lie in an AllocatedBuffer.
inline SymmetricMemory MakeSymmetricMemory(const Communicator& communicator,
                                           Coterie_Buffer range) {
  Coterie_SymmetricMemory_Create_Args args{};
  args.communicator = communicator.get();
  args.range = range;
  return SymmetricMemory(SymmetricMemory_Create(args).symmetric_memory);
}

// The start of the range that `rank` has registered, at an address that this
// rank can use. Null if `rank` is on another machine.
template <typename T>
T* PeerPointer(const SymmetricMemory& memory, int rank) {
  Coterie_SymmetricMemory_GetInfo_Args args{};
  args.symmetric_memory = memory.get();
  const auto info = SymmetricMemory_GetInfo(args);
  if (rank < 0 || static_cast<size_t>(rank) >= info.num_ranks) {
    throw Error(COTERIE_CODE_INVALID_ARGUMENT,
                "the clique has no rank " + std::to_string(rank));
  }
  return static_cast<T*>(info.peer_addresses[rank]);
}

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_MEMORY_HPP_
