// Makes each call through the C table, and covers what NCCL accepts and the
// plugin does not: pre-multiplied sums, and buffers that overlap.
#include "clients/nccl/launcher.h"

#include <algorithm>
#include <cstdint>

#include "clients/common/cuda_driver.h"
#include "clients/nccl/scale_kernel.h"

namespace coterie::drop_in {
namespace {

// NCCL is not told how large a buffer is.
constexpr size_t kUnknownSize = SIZE_MAX;

bool Overlap(const void* a, size_t a_size, const void* b, size_t b_size) {
  const auto a_start = reinterpret_cast<uintptr_t>(a);
  const auto b_start = reinterpret_cast<uintptr_t>(b);
  return a != nullptr && a_size != 0 && b_size != 0 &&
         a_start < b_start + b_size && b_start < a_start + a_size;
}

}  // namespace

void Launcher::Launch(std::span<Call> calls, CUstream stream) {
  const auto free_scratch = [&] {
    if (scratch_.empty()) return;
    const GpuScope scope(gpu_);
    scratch_.clear();
  };
  stream_ = stream;
  try {
    for (Call& call : calls) PrepareInput(call);
    if (!TryTogether(calls)) LaunchApart(calls);
  } catch (...) {
    free_scratch();
    throw;
  }
  free_scratch();
}

void Launcher::PrepareInput(Call& call) {
  if (call.operation == Operation::kAllToAll) {
    const size_t size = call.block_size() * num_ranks_;
    if (Overlap(call.send, size, call.recv, size)) CopyInput(call, size);
  }
  // The plugin refuses a null buffer, on which the kernel would fault.
  if (!call.factor.has_value() || call.send == nullptr) return;
  const size_t count =
      call.count *
      (call.operation == Operation::kReduceScatter ? num_ranks_ : 1);
  // In an all-reduce, the output has room for the products on every rank.
  void* const scaled = call.operation == Operation::kAllReduce
                           ? call.recv
                           : AddScratch(count * SizeOf(call.type));
  if (scaled == nullptr) return;
  const GpuScope scope(gpu_);
  ScaleKernel::On(gpu_).Launch({call.send, scaled, count, *call.factor},
                               stream_);
  call.send = scaled;
}

void Launcher::CopyInput(Call& call, size_t size) {
  void* const copy = AddScratch(size);
  const GpuScope scope(gpu_);
  COTERIE_CU(cuMemcpyDtoDAsync, reinterpret_cast<CUdeviceptr>(copy),
             reinterpret_cast<CUdeviceptr>(call.send), size, stream_);
  call.send = copy;
}

void* Launcher::AddScratch(size_t size) {
  const GpuScope scope(gpu_);
  return scratch_.emplace_back(AllocateScratch(size, stream_)).get();
}

// Returns false, having launched nothing, if the plugin refuses the calls as a
// group although it accepts each of them.
bool Launcher::TryTogether(std::span<const Call> calls) {
  if (calls.size() <= 1) {
    for (const Call& call : calls) Submit(call);
    return true;
  }
  RecordGroup(calls);
  try {
    client::Communicator_EndGroup({.communicator = communicator_});
    return true;
  } catch (const client::Error& error) {
    if (error.code() != COTERIE_CODE_INVALID_ARGUMENT) throw;
    return false;
  }
}

// For a group in which one call's input is another's output. The collectives
// run first. Then the transfers run together, and each send carries what its
// buffer held before any receive.
//
// The overlap may be in this rank's transfers alone, while the other ranks
// launch the whole group. So the collectives stay together if they can.
void Launcher::LaunchApart(std::span<const Call> calls) {
  std::vector<Call> collectives;
  std::vector<Call> transfers;
  for (const Call& call : calls)
    (call.is_transfer() ? transfers : collectives).push_back(call);
  if (!TryTogether(collectives)) {
    for (const Call& call : collectives) Submit(call);
  }
  for (Call& call : transfers) {
    const auto overwrites_it = [&](const Call& other) {
      return other.operation == Operation::kRecv &&
             Overlap(call.send, call.block_size(), other.recv,
                     other.block_size());
    };
    if (std::ranges::any_of(transfers, overwrites_it))
      CopyInput(call, call.block_size());
  }
  RecordGroup(transfers);
  client::Communicator_EndGroup({.communicator = communicator_});
}

// Leaves a group open, unless it throws.
void Launcher::RecordGroup(std::span<const Call> calls) {
  client::Communicator_BeginGroup({.communicator = communicator_});
  try {
    for (const Call& call : calls) Submit(call);
  } catch (...) {
    client::Communicator_EndGroup(
        {.communicator = communicator_, .discard = true});
    throw;
  }
}

void Launcher::Submit(const Call& call) {
  // Fills in the fields that all the plugin's functions have.
  const auto submit = [&]<typename Args>(Args (*function)(Args), Args args) {
    args.communicator = communicator_;
    args.count = call.count;
    args.element_type = ToElementType(call.type);
    args.launch.cuda_stream = stream_;
    function(args);
  };
  const Coterie_ConstBuffer send = {call.send,
                                    call.send != nullptr ? kUnknownSize : 0};
  const Coterie_Buffer recv = {call.recv,
                               call.recv != nullptr ? kUnknownSize : 0};
  const Coterie_Reduction reduction = ToReduction(call.reduction);
  const size_t num_blocks = num_ranks_;
  switch (call.operation) {
    case Operation::kAllReduce:
      return submit(client::Communicator_AllReduce,
                    {.send = send, .recv = recv, .reduction = reduction});
    case Operation::kReduce:
      return submit(client::Communicator_Reduce, {.send = send,
                                                  .recv = recv,
                                                  .reduction = reduction,
                                                  .root = call.peer});
    case Operation::kReduceScatter:
      return submit(client::Communicator_ReduceScatter,
                    {.send = send, .recv = recv, .reduction = reduction});
    case Operation::kBroadcast:
      return submit(client::Communicator_Broadcast,
                    {.send = send, .recv = recv, .root = call.peer});
    case Operation::kAllGather:
      return submit(client::Communicator_AllGather,
                    {.send = send, .recv = recv});
    case Operation::kAllToAll:
      return submit(client::Communicator_AllToAll, {.send = ListInputs(call),
                                                    .recv = ListOutputs(call),
                                                    .num_blocks = num_blocks});
    case Operation::kGather:
      return submit(client::Communicator_Gather, {.send = send,
                                                  .recv = ListOutputs(call),
                                                  .num_blocks = num_blocks,
                                                  .root = call.peer});
    case Operation::kScatter:
      return submit(client::Communicator_Scatter, {.send = ListInputs(call),
                                                   .recv = recv,
                                                   .num_blocks = num_blocks,
                                                   .root = call.peer});
    case Operation::kSend:
      return submit(client::Communicator_Send,
                    {.send = send, .peer = call.peer});
    case Operation::kRecv:
      return submit(client::Communicator_Recv,
                    {.recv = recv, .peer = call.peer});
  }
}

const Coterie_ConstBuffer* Launcher::ListInputs(const Call& call) {
  const size_t size = call.block_size();
  inputs_.assign(num_ranks_, {});
  for (int rank = 0; call.send != nullptr && rank < num_ranks_; ++rank)
    inputs_[rank] = {static_cast<const char*>(call.send) + (rank * size), size};
  return inputs_.data();
}

const Coterie_Buffer* Launcher::ListOutputs(const Call& call) {
  const size_t size = call.block_size();
  outputs_.assign(num_ranks_, {});
  for (int rank = 0; call.recv != nullptr && rank < num_ranks_; ++rank)
    outputs_[rank] = {static_cast<char*>(call.recv) + (rank * size), size};
  return outputs_.data();
}

}  // namespace coterie::drop_in
