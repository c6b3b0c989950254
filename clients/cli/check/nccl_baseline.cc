// Looks up NCCL's functions by name. They are declared here and not by nccl.h,
// so that a build without CUDA has the same command.
#include "clients/cli/check/nccl_baseline.h"

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"
#include "clients/common/home_folder.h"

namespace coterie::cli::check {
namespace {

// These are part of NCCL's ABI.
constexpr int kNcclSuccess = 0;
constexpr int kNcclFloat32 = 7;
constexpr int kNcclSum = 0;
using NcclId = std::array<char, 128>;

void* FindLoadedNccl(const PluginOptions& options) {
  const std::string path =
      client::ExpandHomeFolder(FindOption(options, "nccl_library"));
  void* library = dlopen(path.empty() ? "libnccl.so.2" : path.c_str(),
                         RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr)
    throw std::runtime_error("cannot find the NCCL that the plugin has loaded");
  return library;
}

// Collective. Gives every rank the id of rank 0.
void ShareId(const Rank& rank, NcclId& id) {
  std::byte* data = rank.ordinary.get();
  rank.device->Upload(data, id.data(), id.size());
  const client::Span on_device(data, id.size());
  client::Broadcast(rank.communicator, on_device, on_device, /*root=*/0,
                    rank.device->launch());
  rank.Finish();
  rank.device->Download(id.data(), data, id.size());
}

template <typename Function>
Function* FindNcclFunction(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr)
    throw std::runtime_error(absl::StrCat("this NCCL has no ", name));
  return reinterpret_cast<Function*>(symbol);
}

}  // namespace

bool HasNcclBaseline(const Operation& operation) {
  return !operation.is_uneven && operation.id != Operation::kPermute &&
         operation.id != Operation::kBarrier;
}

// The lookup takes no part in any time, since only replays are timed.
template <typename... Arguments>
void NcclBaseline::Call(const char* name, Arguments... arguments) const {
  const int result =
      FindNcclFunction<int(Arguments...)>(library_, name)(arguments...);
  if (result == kNcclSuccess) return;
  throw std::runtime_error(
      absl::StrCat("NCCL's own ", name, " failed: ",
                   FindNcclFunction<const char*(int)>(
                       library_, "ncclGetErrorString")(result)));
}

NcclBaseline::NcclBaseline(LocalRanks& ranks)
    : ranks_(ranks),
      library_(FindLoadedNccl(ranks.context().launch.options)),
      communicators_(ranks.num_local_ranks()) {
  std::vector<NcclId> ids(ranks.num_local_ranks());
  ranks.ForEach([&](Rank& rank) {
    if (rank.index == 0) Call("ncclGetUniqueId", &ids[rank.local_index]);
    ShareId(rank, ids[rank.local_index]);
  });
  ranks.ForEach([&](Rank& rank) {
    // This makes the rank's GPU the thread's current one.
    rank.device->Synchronize();
    Call("ncclCommInitRank", &communicators_[rank.local_index],
         ranks.num_ranks(), ids[rank.local_index], rank.index);
  });
}

void NcclBaseline::Leave() {
  ranks_.ForEach([&](Rank& rank) {
    rank.device->Synchronize();
    Call("ncclCommDestroy", communicators_[rank.local_index]);
  });
}

void NcclBaseline::Enqueue(const Rank& rank, const Workload& workload) const {
  void* communicator = communicators_[rank.local_index];
  void* stream = rank.device->launch().cuda_stream;
  const Case& spec = workload.spec();
  const size_t count = spec.count;
  const auto* in = static_cast<const float*>(workload.input().data);
  auto* out = static_cast<float*>(workload.output().data);
  const auto collective = [&](const char* name, auto... own_arguments) {
    Call(name, in, out, count, kNcclFloat32, own_arguments..., communicator,
         stream);
  };
  const auto send = [&](size_t block, int to) {
    Call("ncclSend", in + (block * count), count, kNcclFloat32, to,
         communicator, stream);
  };
  const auto recv = [&](size_t block, int from) {
    Call("ncclRecv", out + (block * count), count, kNcclFloat32, from,
         communicator, stream);
  };
  const auto exchange = [&](size_t block, int to, int from) {
    send(block, to);
    recv(block, from);
  };
  const bool is_root = rank.index == Workload::kRoot;
  const int size = spec.num_ranks;
  switch (spec.operation.id) {
    case Operation::kAllReduce:
      return collective("ncclAllReduce", kNcclSum);
    case Operation::kReduceScatter:
      return collective("ncclReduceScatter", kNcclSum);
    case Operation::kReduce:
      return collective("ncclReduce", kNcclSum, Workload::kRoot);
    case Operation::kBroadcast:
      return collective("ncclBroadcast", Workload::kRoot);
    case Operation::kAllGather:
      return collective("ncclAllGather");
    case Operation::kAllToAll:
      Call("ncclGroupStart");
      for (int peer = 0; peer < size; ++peer) exchange(peer, peer, peer);
      return Call("ncclGroupEnd");
    case Operation::kSendRecv:
      Call("ncclGroupStart");
      exchange(0, (rank.index + 1) % size, (rank.index + size - 1) % size);
      return Call("ncclGroupEnd");
    // Only NCCL 2.28 and later have ncclGather and ncclScatter.
    case Operation::kGather:
      Call("ncclGroupStart");
      send(0, Workload::kRoot);
      for (int peer = 0; is_root && peer < size; ++peer) recv(peer, peer);
      return Call("ncclGroupEnd");
    case Operation::kScatter:
      Call("ncclGroupStart");
      for (int peer = 0; is_root && peer < size; ++peer) send(peer, peer);
      recv(0, Workload::kRoot);
      return Call("ncclGroupEnd");
    case Operation::kPermute:
    case Operation::kBarrier:
    case Operation::kAllGatherV:
    case Operation::kReduceScatterV:
    case Operation::kAllToAllV:
    case Operation::kPutSignal:
      throw std::logic_error("the operation has no baseline");
  }
}

}  // namespace coterie::cli::check
