// The objects and tables behind memory, and what tests can ask of them.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <string>
#include <utility>

#include "tests/support/fake_queries.h"
#include "tests/support/fakes/fake_cuda_memory.h"
#include "tests/support/fakes/fake_cuda_switch.h"

namespace coterie::fake {
namespace {

constexpr uint64_t kMagic = 0x7570672d656b6166;  // "fake-gpu"
// A multiple of any page size.
constexpr size_t kContentsOffset = kGranularity;

std::atomic<int> num_violations = 0;

std::shared_ptr<Object> Hold(int descriptor) {
  void* header = mmap(nullptr, sizeof(Object::Header), PROT_READ | PROT_WRITE,
                      MAP_SHARED, descriptor, 0);
  if (header == MAP_FAILED) {
    close(descriptor);
    return nullptr;
  }
  return std::make_shared<Object>(
      descriptor,
      std::shared_ptr<Object::Header>(
          static_cast<Object::Header*>(header),
          [](Object::Header* mapped) { munmap(mapped, sizeof *mapped); }));
}

}  // namespace

CUresult Violation(const char* function, const char* rule) {
  ++num_violations;
  std::fprintf(stderr, "fake GPU: violation in %s: %s\n", function, rule);
  return CUDA_ERROR_INVALID_VALUE;
}

std::shared_ptr<Object> Object::Create(const Properties& properties) {
  const int descriptor = memfd_create("fake-gpu", MFD_CLOEXEC);
  // New GPU memory is not promised to be zero.
  const std::string junk(std::min(properties.size, kGranularity), '\xab');
  struct stat about{};
  if (ftruncate(descriptor, kContentsOffset + properties.size) != 0 ||
      pwrite(descriptor, junk.data(), junk.size(), kContentsOffset) < 0 ||
      fstat(descriptor, &about) != 0) {
    close(descriptor);
    return nullptr;
  }
  std::shared_ptr<Object> object = Hold(descriptor);
  if (object == nullptr) return nullptr;
  object->header_->magic = kMagic;
  object->header_->id = about.st_ino;
  object->header_->properties = properties;
  if (object->is_multicast())
    object->slot_lock_ = TakeSlot(object->header_->slot);
  return object;
}

std::shared_ptr<Object> Object::Open(int descriptor) {
  uint64_t magic = 0;
  if (pread(descriptor, &magic, sizeof magic, 0) <= 0 || magic != kMagic) {
    close(descriptor);
    return nullptr;
  }
  std::shared_ptr<Object> object = Hold(descriptor);
  if (object != nullptr && object->is_multicast() && object->header_->slot >= 0)
    object->slot_lock_ = ShareSlot(object->header_->slot);
  return object;
}

Object::Object(int descriptor, std::shared_ptr<Header> header)
    : descriptor_(descriptor), header_(std::move(header)) {
  ++header_->num_holders;
}

Object::~Object() {
  if (slot_lock_ >= 0) close(slot_lock_);
  --header_->num_holders;
  close(descriptor_);
}

bool Object::is_complete() const {
  return std::cmp_equal(std::popcount(header_->team.load()),
                        properties().team_size);
}

CUdeviceptr Object::Map(CUdeviceptr address, int protection) const {
  void* mapped = mmap(PointerTo(address), properties().size, protection,
                      MAP_SHARED | (address != 0 ? MAP_FIXED : 0), descriptor_,
                      kContentsOffset);
  return mapped != MAP_FAILED ? AddressOf(mapped) : 0;
}

std::shared_ptr<std::byte> Object::View() const {
  return {static_cast<std::byte*>(PointerTo(Map(0, PROT_READ | PROT_WRITE))),
          [size = properties().size](std::byte* data) { munmap(data, size); }};
}

Binding* Object::FindBinding(int gpu, size_t offset, size_t size) const {
  for (Binding& binding : header_->bindings[gpu]) {
    if (binding.is_bound && binding.offset < offset + size &&
        offset < binding.offset + binding.size)
      return &binding;
  }
  return nullptr;
}

CUmemGenericAllocationHandle MemoryState::AddHandle(
    std::shared_ptr<Object> object) {
  // No value is used again, so that a stale handle always shows.
  handles[++last_handle] = {std::move(object), 1};
  return last_handle;
}

std::shared_ptr<Object> MemoryState::Find(
    CUmemGenericAllocationHandle handle) const {
  const auto found = handles.find(handle);
  return found != handles.end() ? found->second.object : nullptr;
}

MemoryState::Regions::value_type* MemoryState::RegionAt(CUdeviceptr address) {
  auto found = regions.upper_bound(address);
  if (found == regions.begin()) return nullptr;
  --found;
  return address - found->first < found->second.size ? &*found : nullptr;
}

int MemoryState::CountMulticastObjects() {
  std::erase_if(created_multicasts,
                [](const auto& header) { return header->num_holders == 0; });
  return static_cast<int>(created_multicasts.size());
}

// Neither is ever destroyed, since the plugin may still free memory at exit.
LockedMemory::LockedMemory() {
  static auto& mutex = *new std::mutex;
  lock_ = std::unique_lock(mutex);
}

MemoryState* LockedMemory::operator->() const {
  static auto* const state = new MemoryState;
  return state;
}

extern "C" FakeCudaCounts FakeCudaGetCounts() {
  const LockedMemory memory;
  FakeCudaCounts counts = {
      .violations = num_violations,
      .reservations = static_cast<int>(memory->reservations.size()),
      .multicast_objects = memory->CountMulticastObjects(),
      .multicast_bindings = memory->num_bindings};
  for (const auto& [value, handle] : memory->handles)
    counts.handles += handle.num_references;
  for (const auto& [base, region] : memory->regions) {
    counts.mappings += region.kind == Region::kVirtual;
    counts.ipc_mappings += region.kind == Region::kIpc;
  }
  return counts;
}

extern "C" bool FakeCudaCanAccess(int device, const void* address) {
  const LockedMemory memory;
  const auto* found = memory->RegionAt(AddressOf(address));
  if (found == nullptr) return false;
  const Region& region = found->second;
  return region.kind == Region::kHost || region.users[device] ||
         (region.kind == Region::kDevice &&
          memory->peers[region.object->properties().device][device]);
}

}  // namespace coterie::fake
