// Makes each call through the C table, and covers what NCCL accepts and the
// plugin does not: pre-multiplied sums, and buffers that overlap.
#include "clients/nccl/launcher.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "clients/common/cuda_driver.h"
#include "clients/nccl/scale_kernel.h"

namespace coterie::drop_in {
namespace {

// NCCL is not told how large a buffer is.
constexpr size_t kUnknownSize = SIZE_MAX;

bool Overlap(const void* a, size_t a_size, const void* b, size_t b_size) {
  const auto a_start = reinterpret_cast<uintptr_t>(a);
  const auto b_start = reinterpret_cast<uintptr_t>(b);
  return a != nullptr && b != nullptr && a_size != 0 && b_size != 0 &&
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
    if (MustPrepareInTurn(calls)) {
      LaunchInTurn(calls);
    } else {
      for (Call& call : calls) PrepareInput(call);
      if (!TryTogether(calls)) LaunchApart(calls);
    }
  } catch (...) {
    free_scratch();
    throw;
  }
  free_scratch();
}

size_t Launcher::InputSize(const Call& call) const {
  const bool has_block_per_rank = call.operation == Operation::kReduceScatter ||
                                  call.operation == Operation::kAllToAll ||
                                  call.operation == Operation::kScatter;
  return call.block_size() * (has_block_per_rank ? num_ranks_ : 1);
}

size_t Launcher::OutputSize(const Call& call) const {
  const bool has_block_per_rank = call.operation == Operation::kAllGather ||
                                  call.operation == Operation::kAllToAll ||
                                  call.operation == Operation::kGather;
  return call.block_size() * (has_block_per_rank ? num_ranks_ : 1);
}

bool Launcher::IsAllToAllInPlace(const Call& call) const {
  return call.operation == Operation::kAllToAll &&
         Overlap(call.send, InputSize(call), call.recv, OutputSize(call));
}

// PrepareInput reads a call's input and may write its output. That must not
// happen ahead of another collective that uses the same memory.
bool Launcher::MustPrepareInTurn(std::span<const Call> calls) const {
  const auto writes_input = [&](const Call& writer, const Call& reader) {
    return Overlap(writer.recv, OutputSize(writer), reader.send,
                   InputSize(reader));
  };
  for (const Call& call : calls) {
    if (!call.factor.has_value() && !IsAllToAllInPlace(call)) continue;
    for (const Call& other : calls) {
      if (&other == &call || other.is_transfer()) continue;
      if (writes_input(call, other) || writes_input(other, call) ||
          Overlap(call.recv, OutputSize(call), other.recv, OutputSize(other)))
        return true;
    }
  }
  return false;
}

void Launcher::PrepareInput(Call& call) {
  if (IsAllToAllInPlace(call)) CopyInput(call, InputSize(call));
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
  std::ranges::remove_copy_if(calls, std::back_inserter(collectives),
                              &Call::is_transfer);
  if (!TryTogether(collectives)) {
    for (const Call& call : collectives) Submit(call);
  }
  LaunchTransfers(calls);
}

// Like LaunchApart, but prepares and launches each collective by itself.
void Launcher::LaunchInTurn(std::span<Call> calls) {
  for (Call& call : calls) {
    if (call.is_transfer()) continue;
    PrepareInput(call);
    Submit(call);
  }
  LaunchTransfers(calls);
}

void Launcher::LaunchTransfers(std::span<const Call> calls) {
  std::vector<Call> transfers;
  std::ranges::copy_if(calls, std::back_inserter(transfers),
                       &Call::is_transfer);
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
