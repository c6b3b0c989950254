// What the fake driver's files about memory share.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_MEMORY_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_MEMORY_H_

#include <sys/types.h>

#include <atomic>
#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "tests/support/fakes/fake_cuda.h"

namespace coterie::fake {

inline constexpr size_t kGranularity = size_t{64} << 10;

// The bytes of device memory that this process has ever allocated.
inline std::atomic<int64_t> num_allocated_bytes = 0;

using DeviceSet = std::bitset<kMaxDevices>;

// Memory that a process has bound to a multicast object. The descriptors are
// those of that process.
struct Binding {
  std::atomic<bool> is_bound;  // The other fields are set before this one.
  size_t offset;
  size_t size;
  size_t memory_offset;
  uint64_t memory_id;
  pid_t process;
  int memory_descriptor;
  int multicast_descriptor;
};

// Physical memory or a multicast object: a memfd, so that other processes can
// hold it too, which has a header and then the contents.
class Object {
 public:
  struct Properties {
    size_t size;
    bool is_shareable;
    bool has_fabric_handle;
    CUdevice device;     // Of memory.
    int gpu;             // The same device, by the machine's number.
    unsigned team_size;  // Of a multicast object; zero for memory.
  };

  struct Header {
    uint64_t magic;
    uint64_t id;  // The same in every process.
    Properties properties;
    std::atomic<int> num_holders;

    // The rest describe a multicast object. Each mask has a bit for each GPU.
    int slot;  // Negative if the switch had no room for it.
    std::atomic<uint32_t> team;
    Binding bindings[kMaxDevices][4];
    // The faults that FAKE_CUDA_FAIL has asked for.
    std::atomic<uint32_t> losing_loads;
    std::atomic<uint32_t> losing_stores;
    std::atomic<bool> must_stall;
  };

  // Null without resources.
  static std::shared_ptr<Object> Create(const Properties& properties);
  // Takes `descriptor`. Null if it is not an object's.
  static std::shared_ptr<Object> Open(int descriptor);

  Object(int descriptor, std::shared_ptr<Header> header);
  Object(const Object&) = delete;
  ~Object();

  int descriptor() const { return descriptor_; }
  // May outlive the object, without holding it.
  const std::shared_ptr<Header>& header() const { return header_; }
  const Properties& properties() const { return header_->properties; }
  bool is_multicast() const { return properties().team_size != 0; }
  // Whether it has all its devices, as memory always has.
  bool is_complete() const;

  // Maps the contents, anywhere if `address` is zero. Zero on failure.
  CUdeviceptr Map(CUdeviceptr address, int protection) const;
  // Maps the contents, without holding the object.
  std::shared_ptr<std::byte> View() const;

  // The first of the GPU's bindings that overlaps the range, or null.
  Binding* FindBinding(int gpu, size_t offset, size_t size) const;

  // What fake_cuda_switch.cc keeps for a multicast object, under LockedMemory.
  std::map<uint64_t, std::shared_ptr<std::byte>> views;  // By the memory's id.
  bool has_faulted = false;

 private:
  int descriptor_;
  int slot_lock_ = -1;
  std::shared_ptr<Header> header_;
};

// A range of addresses with something behind it.
struct Region {
  enum Kind : uint8_t { kDevice, kHost, kIpc, kVirtual };

  Kind kind;
  size_t size;
  std::shared_ptr<Object> object;
  DeviceSet users;                      // Without those that have peer access.
  CUmemGenericAllocationHandle handle;  // Of kVirtual.
  int num_opens;                        // Of kIpc.
};

struct Handle {
  std::shared_ptr<Object> object;
  int num_references;
};

struct MemoryState {
  using Regions = std::map<CUdeviceptr, Region>;

  CUmemGenericAllocationHandle AddHandle(std::shared_ptr<Object> object);
  // Null unless `handle` is live.
  std::shared_ptr<Object> Find(CUmemGenericAllocationHandle handle) const;
  // The region that holds `address`, or null.
  Regions::value_type* RegionAt(CUdeviceptr address);
  int CountMulticastObjects();

  Regions regions;
  std::map<CUdeviceptr, size_t> reservations;
  std::map<CUmemGenericAllocationHandle, Handle> handles;
  CUmemGenericAllocationHandle last_handle = 0;
  std::vector<std::shared_ptr<Object::Header>> created_multicasts;
  int num_bindings = 0;
  // The devices that have peer access to each device.
  std::map<CUdevice, DeviceSet> peers;
};

// The process's state, locked while this lives.
class LockedMemory {
 public:
  LockedMemory();
  MemoryState* operator->() const;

 private:
  std::unique_lock<std::mutex> lock_;
};

inline void* PointerTo(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}

inline CUdeviceptr AddressOf(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

template <typename... Sizes>
bool AreGranular(Sizes... sizes) {
  return ((sizes % kGranularity == 0) && ...);
}

inline bool Fits(size_t offset, size_t size, size_t capacity) {
  return size <= capacity && offset <= capacity - size;
}

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_MEMORY_H_
