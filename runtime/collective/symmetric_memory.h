// What backends create for users' own kernels: symmetric memory (NCCL's
// windows) and device communicators.
#ifndef COTERIE_RUNTIME_COLLECTIVE_SYMMETRIC_MEMORY_H_
#define COTERIE_RUNTIME_COLLECTIVE_SYMMETRIC_MEMORY_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/resource.h"
#include "runtime/base/subscription.h"

namespace coterie {

// Whose struct a KernelArgument holds: Coterie's or NCCL's. The values match
// the C ABI's.
enum class KernelAbi : uint8_t { kCoterie = 1, kNccl };

// The bytes that a user passes to a kernel by value.
class KernelArgument {
 public:
  KernelArgument() = default;
  KernelArgument(KernelAbi abi, int version, const void* data, size_t size);

  KernelAbi abi() const { return abi_; }
  int version() const { return version_; }
  const void* data() const { return words_.data(); }
  size_t size() const { return size_; }

 private:
  KernelAbi abi_ = KernelAbi::kCoterie;
  int version_ = 0;
  std::vector<uint64_t> words_;
  size_t size_ = 0;
};

// A range of memory that a rank offers for registration. `descriptor` is a file
// descriptor through which other processes can map the range, as coterie.h
// explains.
struct MemoryRange {
  std::byte* data;
  size_t size;
  std::optional<int> descriptor;
  uint64_t descriptor_offset;
};

// A window: one range of memory on each rank, with the addresses at which this
// rank reaches the ranges.
struct SymmetricMemory {
  std::byte* data() const { return peers[rank]; }

  // Where a put reaches the range of `peer`, or null if it cannot.
  std::byte* PutTarget(int peer) const {
    return mapped_by_nccl.empty() ? peers[peer] : mapped_by_nccl[peer];
  }

  // Sets `argument` to a Coterie_KernelWindow that describes this memory. That
  // struct serves only the ranks of one machine, and has room for a limited
  // number of ranks.
  void PackWindow();

  // Ends `multicast_charge`. Call it when the memory's user has finished with
  // it, if its destruction is then left to a time that varies from run to run.
  void EndMulticastCharge() const {
    if (multicast_charge != nullptr) multicast_charge->Reset();
  }

  // Such as "{rank 0 of 2; 4096 bytes at 0x7f...; no multicast: ...}".
  std::string ToString() const;

  int rank;
  size_t size;  // The bytes of this rank's range.
  // The ranges by rank. An entry is null if that rank's range is empty, or on
  // another machine.
  std::vector<std::byte*> peers;
  // Across machines, the ranges that NCCL has mapped, by rank. Users never get
  // these addresses, because an abort of NCCL unmaps them.
  std::vector<std::byte*> mapped_by_nccl;
  std::byte* multicast = nullptr;
  std::string why_no_multicast;
  KernelArgument argument;
  Resources resources;
  // Counts this memory against the budget of multicast objects, which decides
  // whether later registrations get one. It is null without multicast.
  std::shared_ptr<Subscription> multicast_charge;
};

// What a user's kernel needs from a device communicator. coterie.h explains the
// fields, under Coterie_DeviceRequirements.
struct DeviceRequirements {
  auto operator<=>(const DeviceRequirements&) const = default;
  std::string ToString() const;

  int32_t lsa_barrier_count;
  int32_t nccl_version;
};

// The state through which a user's kernel communicates, like NCCL's
// ncclDevComm.
struct DeviceCommunicator {
  std::string ToString() const;

  int rank;
  DeviceRequirements requirements;
  KernelArgument argument;
  void* platform_handle = nullptr;
  Resources resources;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_SYMMETRIC_MEMORY_H_
