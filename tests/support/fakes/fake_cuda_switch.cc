// Implements the emulated switch over file locks, /proc, and the table of
// bindings in each multicast object's shared header.
#include "tests/support/fakes/fake_cuda_switch.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <string>
#include <utility>

#include "tests/support/fake_queries.h"
#include "tests/support/fakes/fake_cuda_memory.h"
#include "tests/support/fakes/fibers.h"

namespace coterie::fake {
namespace {

std::atomic<int> num_alias_fences = 0;

// A slot is one byte of this library's file, which holders lock for reading. So
// a process that dies gives its slots back, and nothing is left behind.
int OpenSlots() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&ShareSlot), &library);
  return open(library.dli_fname, O_RDONLY | O_CLOEXEC);
}

struct flock SlotLock(short type, int slot) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = (off_t{getpgrp()} << 16) + slot,
          .l_len = 1};
}

std::string PathOfDescriptor(pid_t process, int descriptor) {
  return "/proc/" + std::to_string(process) + "/fd/" +
         std::to_string(descriptor);
}

bool HoldsObject(pid_t process, int descriptor, uint64_t id) {
  struct stat about{};
  return stat(PathOfDescriptor(process, descriptor).c_str(), &about) == 0 &&
         about.st_ino == id;
}

bool HasDied(pid_t process) {
  const std::string program = "/proc/" + std::to_string(process) + "/exe";
  return access(program.c_str(), F_OK) != 0;
}

// NVIDIA's kernel driver ends a binding when the process that made it frees
// either the memory or the multicast object (mem_multicast_fabric.c).
void DropLostBindings(const Object& multicast, bool spares_the_dead) {
  for (auto& of_gpu : multicast.header()->bindings) {
    for (Binding& binding : of_gpu) {
      if (!binding.is_bound) continue;
      const bool is_held =
          HoldsObject(binding.process, binding.memory_descriptor,
                      binding.memory_id) &&
          HoldsObject(binding.process, binding.multicast_descriptor,
                      multicast.header()->id);
      if (!is_held && !(spares_the_dead && HasDied(binding.process)))
        binding.is_bound = false;
    }
  }
}

// A multicast object, and an offset in it.
struct MulticastPlace {
  Object* object = nullptr;
  size_t offset = 0;
};

MulticastPlace Locate(const LockedMemory& memory, const void* address) {
  const auto* found = memory->RegionAt(AddressOf(address));
  if (found == nullptr || !found->second.object->is_multicast() ||
      found->second.users.none())
    return {};
  return {found->second.object.get(), AddressOf(address) - found->first};
}

// Returns what `gpu` has bound at `place`, or null.
std::byte* BoundAt(const MulticastPlace& place, int gpu) {
  const Binding* binding = place.object->FindBinding(gpu, place.offset, 1);
  if (binding == nullptr) return nullptr;
  std::shared_ptr<std::byte>& view = place.object->views[binding->memory_id];
  if (view == nullptr) {
    const std::string path =
        PathOfDescriptor(binding->process, binding->memory_descriptor);
    const auto memory = Object::Open(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (memory == nullptr) return nullptr;
    view = memory->View();
  }
  return view.get() + binding->memory_offset + (place.offset - binding->offset);
}

bool IsWhollyBound(const void* address, bool spares_the_dead) {
  const LockedMemory memory;
  const MulticastPlace place = Locate(memory, address);
  if (place.object == nullptr) return false;
  DropLostBindings(*place.object, spares_the_dead);
  const DeviceSet team(place.object->header()->team);
  for (int gpu = 0; gpu < kMaxDevices; ++gpu) {
    if (team[gpu] && place.object->FindBinding(gpu, place.offset, 1) == nullptr)
      return false;
  }
  return true;
}

}  // namespace

int TakeSlot(int& slot) {
  const int file = OpenSlots();
  flock(file, LOCK_EX);
  for (slot = NumMulticastSlots() - 1; slot >= 0; --slot) {
    struct flock lock = SlotLock(F_WRLCK, slot);
    if (fcntl(file, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK)
      continue;
    lock = SlotLock(F_RDLCK, slot);
    if (fcntl(file, F_OFD_SETLK, &lock) == 0) break;
  }
  flock(file, LOCK_UN);
  return file;
}

int ShareSlot(int slot) {
  const int file = OpenSlots();
  struct flock lock = SlotLock(F_RDLCK, slot);
  fcntl(file, F_OFD_SETLK, &lock);
  return file;
}

bool MayLaunchOnMulticast(const void* address) {
  return IsWhollyBound(address, /*spares_the_dead=*/true);
}

MulticastTargets ReachMulticast(const void* address, MulticastAccess access) {
  constexpr const char* kName = "a multimem access";
  MulticastTargets targets = {};
  const LockedMemory memory;
  const MulticastPlace place = Locate(memory, address);
  if (place.object == nullptr) {
    Violation(kName, "the address is no mapped multicast address");
    return targets;
  }
  Object::Header& header = *place.object->header();
  const DeviceSet team(header.team);
  const DeviceSet broken(access == MulticastAccess::kLoad
                             ? header.losing_loads
                             : header.losing_stores);
  for (int gpu = kMaxDevices; gpu-- > 0;) {
    if (!team[gpu] || broken[gpu]) continue;
    if (std::byte* bound = BoundAt(place, gpu)) {
      targets.at[targets.count++] = bound;
    } else if (!std::exchange(place.object->has_faulted, true)) {
      Violation(kName, "the multicast object is partly unbound");
    }
  }
  return targets;
}

void FenceMulticast(const void* address) {
  ++num_alias_fences;
  bool must_stall = false;
  {
    const LockedMemory memory;
    const Object* object = Locate(memory, address).object;
    if (object == nullptr) return;
    DropLostBindings(*object, /*spares_the_dead=*/false);
    must_stall = object->header()->must_stall.exchange(false);
  }
  if (must_stall) Rest(std::chrono::seconds(2));
}

extern "C" {

int FakeCudaCountAliasFences() { return num_alias_fences; }

bool FakeCudaIsWhollyBound(const void* address) {
  return IsWhollyBound(address, /*spares_the_dead=*/false);
}

bool FakeCudaReadMulticast(int device, const void* address, uint32_t* word) {
  const LockedMemory memory;
  const MulticastPlace place = Locate(memory, address);
  const std::byte* bound =
      place.object != nullptr ? BoundAt(place, GpuOf(device)) : nullptr;
  if (bound != nullptr) std::memcpy(word, bound, sizeof *word);
  return bound != nullptr;
}

}  // extern "C"
}  // namespace coterie::fake
