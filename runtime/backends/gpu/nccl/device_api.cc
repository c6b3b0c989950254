// Registers windows and creates device communicators, across NCCL's versions.
#include "runtime/backends/gpu/nccl/device_api.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/backends/gpu/common/mapping.h"
#include "runtime/base/host_device.h"
#include "runtime/base/status_macros.h"

namespace coterie::nccl {
namespace {

constexpr int kFirstVersioned = NCCL_VERSION(2, 29, 0);

// From NCCL 2.29 on, the structs of the device API start with this header. NCCL
// reads `size` bytes, and uses its own defaults for the later fields.
struct Versioned {
  size_t size;
  uint32_t magic = 0xcafebeef;
  uint32_t version;
};

// The fields of ncclDevCommRequirements that Coterie sets, with room for the
// further fields that 2.28 reads.
struct Requirements {
  void* lists[2];
  bool lsa_multimem;
  int32_t barrier_count;
  int32_t lsa_barrier_count;
  std::byte rest[128];
};

struct VersionedRequirements {
  Versioned header;
  Requirements requirements;
};

// The fields of ncclCommProperties that Coterie reads, with room for the rest
// that NCCL writes.
struct Properties {
  Versioned header;
  int32_t rank_and_devices[4];
  bool supports_device_api;
  std::byte rest[1024];
};

// Room for an ncclDevComm, whose size depends on NCCL's version. The room is
// prefilled, and the size is found from how much filler NCCL has overwritten.
// That works because NCCL clears the whole struct, and no pointer or count at
// the struct's end looks like the filler.
struct DevCommStorage {
  static constexpr uint64_t kFiller = 0xc07e'41e5'a5a5'a5a5;

  DevCommStorage() { words.fill(kFiller); }

  size_t size() const {
    const auto last =
        std::find_if(words.rbegin(), words.rend(),
                     [](uint64_t word) { return word != kFiller; });
    return (words.rend() - last) * sizeof(uint64_t);
  }

  std::array<uint64_t, 512> words;
};

absl::Status NoSymmetricSupportError(const Library& library) {
  return absl::UnimplementedError(
      absl::StrCat(library.description,
                   " has no symmetric memory for this clique. It needs peer "
                   "access among the GPUs of a machine, NCCL_CUMEM_ENABLE and "
                   "NCCL_WIN_ENABLE, and across machines an NVLink fabric or "
                   "GPU-initiated networking. On one machine, the backend peer "
                   "has its own"));
}

}  // namespace

void NcclDeviceApi::QuerySupport() {
  const Library& library = comm_->library();
  if (library.ncclCommQueryProperties == nullptr) return;
  Properties properties = {{.size = offsetof(Properties, rest),
                            .version = static_cast<uint32_t>(library.version)}};
  comm_->IfAlive([&](const Library&, ncclComm_t comm) {
    const ncclResult_t result =
        library.ncclCommQueryProperties(comm, &properties);
    is_refused_ = result == ncclSuccess && !properties.supports_device_api;
    return result;
  });
}

absl::Status NcclDeviceApi::CheckSupport() const {
  const Library& library = comm_->library();
  if (library.version < NCCL_VERSION(2, 28, 0) ||
      library.ncclDevCommCreate == nullptr) {
    return absl::UnimplementedError(absl::StrCat(
        library.description, " has no device API, which came with 2.28"));
  }
  return is_refused_ ? NoSymmetricSupportError(library) : absl::OkStatus();
}

absl::Status NcclDeviceApi::CheckRange(const MemoryRange& range) const {
  const Library& library = comm_->library();
  if (library.ncclCommWindowRegister == nullptr) {
    return absl::UnimplementedError(absl::StrCat(
        library.description, " has no windows, which came with 2.27"));
  }
  COTERIE_ASSIGN_OR_RETURN(const gpu::Backing backing,
                           gpu::FindBacking(device_, range));
  if (backing.is_exportable &&
      backing.offset % NCCL_WIN_REQUIRED_ALIGNMENT == 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("NCCL needs range to be exportable virtual memory, as from "
                   "Allocation_Create, and to start "
                   "a multiple of ",
                   NCCL_WIN_REQUIRED_ALIGNMENT, " bytes into its allocation"));
}

Resources NcclDeviceApi::LiveWindows() const {
  Resources windows;
  for (const Object& object : objects_) {
    if (object.is_window) windows.push_back(object.owner.Lock());
  }
  return windows;
}

std::string NcclDeviceApi::DescribeLiveObjects() const {
  std::vector<int64_t> numbers;
  for (const Object& object : objects_) {
    if (!object.owner.is_freed()) numbers.push_back(object.number);
  }
  return absl::StrCat("numbers [", absl::StrJoin(numbers, ", "), "]");
}

void NcclDeviceApi::Track(bool is_window, const Resource& owner) {
  std::erase_if(objects_,
                [](const Object& object) { return object.owner.is_freed(); });
  objects_.push_back({num_created_, is_window, Resource::Weak(owner)});
}

// NCCL maps the windows of the ranks that loads and stores can reach, which are
// those of the same machine or NVLink fabric.
void NcclDeviceApi::FindPeers(ncclWindow_t window, SymmetricMemory& memory) {
  memory.mapped_by_nccl = memory.peers;
  comm_->IfAlive([&](const Library& library, ncclComm_t) {
    if (library.ncclGetPeerDevicePointer == nullptr) return ncclSuccess;
    for (int peer = 0; std::cmp_less(peer, memory.peers.size()); ++peer) {
      void* address = nullptr;
      if (peer != rank_ && library.ncclGetPeerDevicePointer(
                               window, 0, peer, &address) == ncclSuccess)
        memory.mapped_by_nccl[peer] = static_cast<std::byte*>(address);
    }
    return ncclSuccess;
  });
}

absl::Status NcclDeviceApi::Register(SymmetricMemory& memory) {
  ncclWindow_t window = nullptr;
  COTERIE_RETURN_IF_ERROR(Create(
      "ncclCommWindowRegister", [&](const Library& library, ncclComm_t comm) {
        return library.ncclCommWindowRegister(comm, memory.data(), memory.size,
                                              &window, NCCL_WIN_COLL_SYMMETRIC);
      }));
  // NCCL reports missing support as success with a null window.
  if (window == nullptr) return NoSymmetricSupportError(comm_->library());

  if (!faults_->node_state().holds_whole_clique()) FindPeers(window, memory);
  const auto address = reinterpret_cast<uintptr_t>(memory.data());
  window_span_ = {std::min(window_span_.begin, address),
                  std::max(window_span_.end, address + memory.size)};
  memory.argument = {KernelAbi::kNccl, comm_->library().version, &window,
                     sizeof(void*)};
  // The window must be deregistered before its memory is freed, so the deleter
  // owns the memory. The weak pointer in `objects_` keeps the deleter itself
  // alive after it has run, so the deleter must move the memory out.
  memory.resources = {std::shared_ptr<ncclWindow_vidmem>(
      window, [owner = comm_, kept = std::move(memory.resources)](
                  ncclWindow_t registered) mutable {
        owner->DeferRelease([registered, kept = std::move(kept)](
                                const Library& library, ncclComm_t comm) {
          return library.ncclCommWindowDeregister(comm, registered);
        });
      })};
  Track(/*is_window=*/true, memory.resources[0]);
  return absl::OkStatus();
}

absl::StatusOr<DeviceCommunicator> NcclDeviceApi::CreateDeviceCommunicator(
    const DeviceRequirements& requirements) {
  const int running = comm_->library().version;
  const int version =
      requirements.nccl_version != 0 ? requirements.nccl_version : running;
  if (version / 100 > running / 100 ||
      (version < kFirstVersioned) != (running < kFirstVersioned)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "requirements.nccl_version is ", version,
        ", whose kernels cannot run with ", comm_->library().description,
        "; build them with its headers"));
  }
  VersionedRequirements asked = {
      {.size = offsetof(VersionedRequirements, requirements.rest),
       .version = static_cast<uint32_t>(version)},
      {.lsa_barrier_count = requirements.lsa_barrier_count}};
  // Before 2.28.7, `lsa_barrier_count` was the only count, and came first.
  if (running < NCCL_VERSION(2, 28, 7))
    std::swap(asked.requirements.barrier_count,
              asked.requirements.lsa_barrier_count);

  const auto storage = std::make_shared<DevCommStorage>();
  COTERIE_RETURN_IF_ERROR(
      Create("ncclDevCommCreate", [&](const Library& library, ncclComm_t comm) {
        const void* layout = &asked;
        if (running < kFirstVersioned) layout = &asked.requirements;
        return library.ncclDevCommCreate(comm, layout, storage->words.data());
      }));

  const std::shared_ptr<uint64_t> created(
      storage->words.data(), [owner = comm_, storage](void* handle) {
        owner->DeferRelease(
            [handle, storage](const Library& library, ncclComm_t comm) {
              return library.ncclDevCommDestroy(comm, handle);
            });
      });
  Track(/*is_window=*/false, created);
  return DeviceCommunicator{
      rank_,
      requirements,
      {KernelAbi::kNccl, version, created.get(), storage->size()},
      created.get(),
      {created}};
}

// Makes the collective NCCL call that creates an object. If NCCL rejects the
// arguments or the usage, nothing has changed, and the error is only returned.
// Any other failure leaves the communicator unusable, and fails the clique.
absl::Status NcclDeviceApi::Create(const char* action, Comm::Calls calls) {
  ++num_created_;
  // Run the queued releases first, because NCCL assigns the same addresses on
  // all ranks only if they have all freed the same objects.
  comm_->RunDeferredReleases();
  bool was_refused = false;
  const absl::Status status =
      comm_->Group(action, [&](const Library& library, ncclComm_t comm) {
        const ncclResult_t result = calls(library, comm);
        was_refused =
            result == ncclInvalidUsage || result == ncclInvalidArgument;
        return result;
      });
  if (was_refused) return absl::UnimplementedError(status.message());
  return status.ok() ? status : faults_->FailAndWait(status);
}

}  // namespace coterie::nccl
