// What the fake driver's files about memory share.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_MEMORY_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_MEMORY_H_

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

using DeviceSet = std::bitset<kMaxDevices>;

// Physical memory or a multicast object: a memfd, so that other processes can
// hold it too, which has a header and then the contents.
class Object {
 public:
  struct Properties {
    size_t size;
    bool is_shareable;
    CUdevice device;     // Of memory.
    unsigned team_size;  // Of a multicast object; zero for memory.
  };

  struct Header {
    uint64_t magic;
    uint64_t id;  // The same in every process.
    Properties properties;
    std::atomic<int> num_holders;
    std::atomic<uint32_t> team;  // A bit for each device that was added.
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
  bool Read(size_t offset, uint32_t* word) const;

 private:
  int descriptor_;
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

struct Binding {
  uint64_t multicast_id;
  size_t offset;
  size_t size;
  std::shared_ptr<Object> memory;
  size_t memory_offset;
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
  std::vector<Binding> bindings;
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
