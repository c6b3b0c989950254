// The fake NCCL's windows and device communicators.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>

#include "tests/support/fakes/fake_nccl.h"

namespace coterie::fake {
namespace {

constexpr uint32_t kMagic = 0xcafebeef;
constexpr size_t kWindowAlignment = 4096;

// From 2.29 on this comes before the requirements.
struct Preamble {
  size_t size;
  uint32_t magic;
  int version;
};

// The part that every version has. Before 2.28.7 the first count was the LSA's.
struct Requirements {
  const void* resources;
  const void* teams;
  bool lsa_multimem;
  int barrier_count;
  int lsa_barrier_count;
  int others[7];
};

// The part of ncclCommProperties that every version has.
struct Properties {
  Preamble preamble;
  int rank;
  int num_ranks;
  int devices[2];
  bool supports_device_api;
};

// Zero for a version that had no device API, or was never released.
size_t DeviceCommunicatorSize(int version) {
  if (version >= NCCL_VERSION(2, 32, 0)) return 248;
  if (version >= NCCL_VERSION(2, 30, 0)) return 240;
  if (version > NCCL_VERSION(2, 29, 7)) return 0;
  if (version >= NCCL_VERSION(2, 29, 5)) return 224;
  if (version > NCCL_VERSION(2, 29, 3)) return 0;
  return version >= NCCL_VERSION(2, 28, 0) ? 200 : 0;
}

bool HasSymmetricSupport() {
  return std::getenv("FAKE_NCCL_NO_SYMMETRIC") == nullptr;
}

ncclResult_t Refuse(const char* function, const char* rule) {
  Violation(function, rule);
  return FailGroup(ncclInvalidUsage);
}

// What a communicator that has failed or is not ready answers.
ncclResult_t CheckReady(const char* function, ncclComm_t comm) {
  const Exclusive exclusive(comm);
  if (comm->is_in_progress())
    return Refuse(function, "an earlier call is still in progress");
  return comm->error != ncclSuccess ? FailGroup(comm->error) : ncclSuccess;
}

ncclResult_t Retain(void* data, size_t size, ncclWindow_vidmem& window) {
  const auto address = reinterpret_cast<CUdeviceptr>(data);
  CUdeviceptr base = 0;
  if (cuMemGetAddressRange(&base, &window.capacity, address) != CUDA_SUCCESS ||
      cuMemRetainAllocationHandle(&window.handle, data) != CUDA_SUCCESS)
    return ncclUnhandledCudaError;
  // Where the driver allows it, this NCCL acts as on multi-node NVLink.
  CUmemFabricHandle exported;
  if (HasFabricHandles() && std::getenv("FAKE_CUDA_NO_IMEX") == nullptr &&
      cuMemExportToShareableHandle(&exported, window.handle,
                                   CU_MEM_HANDLE_TYPE_FABRIC,
                                   0) != CUDA_SUCCESS)
    return ncclUnhandledCudaError;
  window.address = address;
  window.size = size;
  window.offset = address - base;
  return window.offset % kWindowAlignment == 0 &&
                 size <= window.capacity - window.offset
             ? ncclSuccess
             : ncclInvalidArgument;
}

// Gives the version whose layout the caller expects, unless NCCL would refuse.
std::optional<int> Read(const void* given, Requirements& requirements) {
  if (NcclVersion() < NCCL_VERSION(2, 29, 0)) {
    std::memcpy(&requirements, given, sizeof requirements);
    if (NcclVersion() < NCCL_VERSION(2, 28, 7))
      requirements.lsa_barrier_count = requirements.barrier_count;
    return NcclVersion();
  }
  Preamble preamble;
  std::memcpy(&preamble, given, sizeof preamble);
  if (preamble.magic != kMagic || preamble.size < sizeof preamble) {
    Violation("ncclDevCommCreate", "the requirements lack their size or magic");
    return std::nullopt;
  }
  if (preamble.version > NcclVersion() ||
      preamble.version < NCCL_VERSION(2, 29, 2))
    return std::nullopt;
  std::memcpy(&requirements, static_cast<const char*>(given) + sizeof preamble,
              std::min(preamble.size - sizeof preamble, sizeof requirements));
  return preamble.version;
}

// It begins as NCCL's does. A serial number fills the rest but for the last
// word, the barrier count, so that a copy cut short shows.
std::vector<uint32_t> MakeDeviceCommunicator(const ncclComm& comm, int version,
                                             int lsa_barrier_count) {
  static std::atomic<uint32_t> last_serial_number = 0;
  std::vector<uint32_t> words;
  if (version >= NCCL_VERSION(2, 30, 0))
    words = {kMagic, static_cast<uint32_t>(version)};
  words.push_back(comm.rank);
  words.push_back(comm.num_ranks);
  words.resize(DeviceCommunicatorSize(version) / sizeof(uint32_t),
               ++last_serial_number);
  words.back() = lsa_barrier_count;
  return words;
}

template <typename Made, typename Predicate>
ncclResult_t Destroy(const char* function, ncclComm_t comm,
                     std::vector<Made>& made, const Predicate& is_the_one) {
  const Exclusive exclusive(comm);
  if (comm->is_in_progress())
    return Refuse(function, "an earlier call is still in progress");
  if (std::erase_if(made, is_the_one) == 0)
    return Refuse(function, "the communicator has no such thing");
  return ncclSuccess;
}

}  // namespace

extern "C" {

// NCCL 2.28 lacks the symbol, for which an error has to stand in.
ncclResult_t ncclCommQueryProperties(ncclComm_t comm, void* given) {
  if (NcclVersion() < NCCL_VERSION(2, 29, 0)) return ncclInvalidUsage;
  if (const ncclResult_t error = CheckReady(__func__, comm)) return error;
  Properties& properties = *static_cast<Properties*>(given);
  if (properties.preamble.magic != kMagic)
    return Refuse(__func__, "the properties lack their magic");
  properties.rank = comm->rank;
  properties.num_ranks = comm->num_ranks;
  properties.supports_device_api = HasSymmetricSupport();
  return ncclSuccess;
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* data, size_t size,
                                    ncclWindow_t* output, int /*flags*/) {
  *output = nullptr;
  if (data == nullptr || size == 0) return ncclInvalidArgument;
  if (!HasSymmetricSupport()) return ncclSuccess;
  if (const ncclResult_t error = CheckReady(__func__, comm)) return error;
  const auto window = std::make_shared<ncclWindow_vidmem>();
  return Submit(comm, {Retain(data, size, *window),
                       [=] {
                         comm->windows.push_back(window);
                         *output = window.get();
                       },
                       [=](const Transport& transport) {
                         MapPeerWindows(*comm, transport, *window);
                       }});
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  if (window == nullptr) return ncclSuccess;
  coterie::fake::AwaitTurnToFree();
  return Destroy(__func__, comm, comm->windows,
                 [&](const auto& made) { return made.get() == window; });
}

ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void* given,
                               void* output) {
  Requirements requirements = {};
  const std::optional<int> version = Read(given, requirements);
  if (!version || DeviceCommunicatorSize(*version) == 0)
    return ncclInvalidUsage;
  if (!HasSymmetricSupport()) return FailGroup(ncclInvalidUsage);
  // Another version's layout puts numbers where these pointers are.
  if (requirements.resources != nullptr || requirements.teams != nullptr)
    return Refuse(__func__, "the requirements have another version's layout");
  if (const ncclResult_t error = CheckReady(__func__, comm)) return error;
  const std::vector<uint32_t> words =
      MakeDeviceCommunicator(*comm, *version, requirements.lsa_barrier_count);
  return Submit(comm, {ncclSuccess, [=] {
                         comm->device_communicators.push_back(words);
                         std::ranges::copy(words,
                                           static_cast<uint32_t*>(output));
                       }});
}

ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const void* given) {
  return Destroy(__func__, comm, comm->device_communicators,
                 [&](const auto& words) {
                   // Stops at the first difference, since `given` may be a
                   // shorter one.
                   return std::mismatch(words.begin(), words.end(),
                                        static_cast<const uint32_t*>(given))
                              .first == words.end();
                 });
}

}  // extern "C"
}  // namespace coterie::fake
