// The fake NCCL's collectives and transfers.
#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "tests/support/fakes/fake_nccl.h"

namespace {

namespace client = coterie::client;
using coterie::fake::AddStep;
using coterie::fake::StepKind;
using coterie::fake::Transport;

// Indexed by ncclDataType_t, without its 8-bit floats.
constexpr Coterie_ElementType kTypes[] = {
    COTERIE_TYPE_S8,  COTERIE_TYPE_U8,  COTERIE_TYPE_S32, COTERIE_TYPE_U32,
    COTERIE_TYPE_S64, COTERIE_TYPE_U64, COTERIE_TYPE_F16, COTERIE_TYPE_F32,
    COTERIE_TYPE_F64, COTERIE_TYPE_BF16};
// Indexed by ncclRedOp_t.
constexpr Coterie_Reduction kReductions[] = {
    COTERIE_REDUCTION_SUM, COTERIE_REDUCTION_PRODUCT, COTERIE_REDUCTION_MAX,
    COTERIE_REDUCTION_MIN, COTERIE_REDUCTION_AVERAGE};
// NCCL is not told how large buffers are.
constexpr size_t kAnySize = SIZE_MAX;

// Makes a step from a call's arguments, less the communicator and the type.
template <typename Args>
ncclResult_t Add(StepKind kind, Args (*call)(Args), Args args,
                 ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  // A communicator has sums alone, and nothing to wait for in a transfer to
  // itself.
  if (comm->transport->large_comm != nullptr) {
    if constexpr (requires { args.peer; }) {
      if (args.peer == comm->rank) return ncclSuccess;
    }
    return ncclInvalidUsage;
  }
  if (static_cast<size_t>(type) >= std::size(kTypes))
    return ncclInvalidArgument;
  args.element_type = kTypes[type];
  if constexpr (requires { args.peer; }) {
    if (args.peer == comm->rank) kind = StepKind::kTransferToSelf;
  }
  return AddStep(kind, comm, stream, [call, args](const Transport& transport) {
    constexpr bool kIsAllReduce =
        std::is_same_v<Args, Coterie_Communicator_AllReduce_Args>;
    Args bound = args;
    bound.communicator =
        (kIsAllReduce ? transport.backward : transport.forward).get();
    call(bound);
  });
}

bool IsInWindow(const void* data, ncclComm_t comm) {
  return std::ranges::any_of(
      comm->windows, [&](const auto& window) { return window->Holds(data); });
}

// NCCL registers a large buffer by itself if it lies in a window, and in a
// graph if it lies in virtual memory.
bool IsRegistered(const void* data, size_t size, ncclComm_t comm,
                  cudaStream_t stream) {
  constexpr size_t kLargestUnregistered = 16 << 10;
  CUmemGenericAllocationHandle handle = 0;
  if (size <= kLargestUnregistered ||
      cuMemRetainAllocationHandle(&handle, const_cast<void*>(data)) !=
          CUDA_SUCCESS) {
    return false;
  }
  cuMemRelease(handle);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  cuStreamGetCaptureInfo(stream, &capture, nullptr, nullptr, nullptr, nullptr,
                         nullptr);
  return capture == CU_STREAM_CAPTURE_STATUS_ACTIVE || IsInWindow(data, comm);
}

// If only some ranks' buffers are registered, NCCL loses the data. Here such a
// buffer of bytes takes another type, so that the ranks' calls do not match.
ncclDataType_t TypeOnWire(const void* data, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream) {
  return type == ncclUint8 && IsRegistered(data, count, comm, stream) ? ncclInt8
                                                                      : type;
}

// Each rank picks its kernel from which of its buffers are in windows, and the
// result is wrong unless all pick the same. Here such a buffer swaps the two
// types of bytes, which makes no difference to a sum or a gather.
ncclDataType_t SwapIfInWindow(const void* data, ncclDataType_t type,
                              ncclComm_t comm) {
  if (!IsInWindow(data, comm)) return type;
  if (type == ncclInt8) return ncclUint8;
  return type == ncclUint8 ? ncclInt8 : type;
}

// NCCL 2.32 picks a kernel that it does not have for these.
bool AveragesInWindow(const void* send, const void* recv, ncclRedOp_t op,
                      ncclComm_t comm) {
  return op == ncclAvg && (IsInWindow(send, comm) || IsInWindow(recv, comm));
}

// Peers write straight into a registered output, as much as their own calls
// say. Here a call that fails is taken to have had a longer one among them.
Coterie_Communicator_AllGather_Args GatherOrOverrun(
    Coterie_Communicator_AllGather_Args args) {
  try {
    return client::Communicator_AllGather(args);
  } catch (const client::Error&) {
    const int num_ranks =
        client::Communicator_GetInfo({.communicator = args.communicator})
            .num_ranks;
    ++static_cast<uint8_t*>(args.recv.data)[args.count * num_ranks];
    throw;
  }
}

}  // namespace

ncclResult_t ncclAllReduce(const void* send, void* recv, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  if (comm->transport->large_comm != nullptr && type == ncclUint32 &&
      op == ncclSum) {
    return AddStep(StepKind::kCollective, comm, stream,
                   [=, rank = comm->rank](const Transport& transport) {
                     transport.large_comm->Sum(
                         rank, {static_cast<const uint32_t*>(send), count},
                         static_cast<uint32_t*>(recv));
                   });
  }
  if (AveragesInWindow(send, recv, op, comm))
    return coterie::fake::FailGroup(ncclInternalError);
  if (op == ncclSum)
    type =
        SwapIfInWindow(send, TypeOnWire(recv, count, type, comm, stream), comm);
  return Add(StepKind::kCollective, client::Communicator_AllReduce,
             {.send = {send, kAnySize},
              .recv = {recv, kAnySize},
              .count = count,
              .reduction = kReductions[op]},
             type, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* recv, size_t count,
                               ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  if (AveragesInWindow(send, recv, op, comm))
    return coterie::fake::FailGroup(ncclInternalError);
  if (op == ncclSum) type = SwapIfInWindow(recv, type, comm);
  return Add(StepKind::kCollective, client::Communicator_ReduceScatter,
             {.send = {send, kAnySize},
              .recv = {recv, kAnySize},
              .count = count,
              .reduction = kReductions[op]},
             type, comm, stream);
}

ncclResult_t ncclReduce(const void* send, void* recv, size_t count,
                        ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return Add(StepKind::kCollective, client::Communicator_Reduce,
             {.send = {send, kAnySize},
              .recv = {recv, kAnySize},
              .count = count,
              .reduction = kReductions[op],
              .root = root},
             type, comm, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* recv, size_t count,
                           ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return Add(StepKind::kCollective, client::Communicator_Broadcast,
             {.send = {send, kAnySize},
              .recv = {recv, kAnySize},
              .count = count,
              .root = root},
             TypeOnWire(recv, count, type, comm, stream), comm, stream);
}

ncclResult_t ncclAllGather(const void* send, void* recv, size_t count,
                           ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const ncclDataType_t on_wire = TypeOnWire(recv, count, type, comm, stream);
  return Add(
      StepKind::kCollective,
      on_wire == type ? client::Communicator_AllGather : GatherOrOverrun,
      {.send = {send, kAnySize}, .recv = {recv, kAnySize}, .count = count},
      SwapIfInWindow(send, on_wire, comm), comm, stream);
}

ncclResult_t ncclAlltoAll(const void* send, void* recv, size_t count,
                          ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  if (type != ncclUint8) return ncclInvalidArgument;
  ncclGroupStart();
  for (int peer = 0; peer < comm->num_ranks; ++peer) {
    ncclSend(static_cast<const char*>(send) + peer * count, count, type, peer,
             comm, stream);
    ncclRecv(static_cast<char*>(recv) + peer * count, count, type, peer, comm,
             stream);
  }
  return ncclGroupEnd();
}

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t comm, cudaStream_t stream) {
  return Add(
      StepKind::kTransfer, client::Communicator_Send,
      {.send = {send, kAnySize}, .count = count, .peer = peer},
      peer == comm->rank ? type : TypeOnWire(send, count, type, comm, stream),
      comm, stream);
}

ncclResult_t ncclRecv(void* recv, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return Add(
      StepKind::kTransfer, client::Communicator_Recv,
      {.recv = {recv, kAnySize}, .count = count, .peer = peer},
      peer == comm->rank ? type : TypeOnWire(recv, count, type, comm, stream),
      comm, stream);
}

// No rank can send a signal, so the kernel waits until it is aborted. The
// symbol is named apart, since only a newer nccl.h declares the function.
ncclResult_t WaitSignal(int, void*, ncclComm_t,
                        cudaStream_t) asm("ncclWaitSignal");
ncclResult_t WaitSignal(int /*num_signals*/, void* /*signals*/, ncclComm_t comm,
                        cudaStream_t stream) {
  return coterie::fake::AddStep(
      StepKind::kTransferToSelf, comm, stream,
      [](const Transport& transport) { transport.is_aborted.wait(false); });
}
