// NCCL's collectives, transfers, reductions and groups.
#include <cstring>

#include "clients/common/cuda_driver.h"
#include "clients/nccl/call.h"
#include "clients/nccl/config.h"
#include "clients/nccl/exports/export.h"
#include "clients/nccl/log.h"

namespace coterie::drop_in {
namespace {

void Serve(ncclComm_t handle, ServedComm& served, Call call) {
  const std::shared_ptr<Comm>& comm = Comm::Find(handle);
  CheckCall(call, comm->formed().num_ranks);
  served.ResolveReduction(call);
  CountCall(Route::kCoterie);
  // NCCL skips an empty collective, so some ranks may leave it out.
  if (call.count != 0 || call.is_transfer()) group::AddCall(comm, call);
}

ncclResult_t Dispatch(ncclComm_t handle, const Call& call) {
  return group::Run([&] {
    if (ServedComm* const served = FindServer(handle)) {
      Serve(handle, *served, call);
      return ncclSuccess;
    }
    CountCall(Route::kRealNccl);
    group::IncludeRealNccl();
    return FromReal(CallReal(call, ToReal("a collective", handle)));
  });
}

// The other fields of ncclCollConfig_t tune NCCL's own kernels. This event lets
// other work wait for the launch. As NCCL does with older versions of CUDA, the
// drop-in records it just before.
void RecordLaunchEvent(const void* config, ncclComm_t handle, CUstream stream) {
  constexpr size_t kEventOffset = 64;
  CUevent event = nullptr;
  if (CheckInitialized(config, "config") >= kEventOffset + sizeof(CUevent)) {
    std::memcpy(&event, static_cast<const char*>(config) + kEventOffset,
                sizeof(CUevent));
  }
  if (event == nullptr) return;
  const GpuScope scope(Comm::Find(handle)->gpu());
  COTERIE_CU(cuEventRecord, event, stream);
}

// For the variants with a config. `forward` calls the real NCCL's.
template <typename Body>
ncclResult_t Dispatch(ncclComm_t handle, const Call& call, const void* config,
                      const Body& forward) {
  return group::Run([&] {
    ServedComm* const served = FindServer(handle);
    if (served == nullptr) {
      CountCall(Route::kRealNccl);
      return forward();
    }
    if (config != nullptr) RecordLaunchEvent(config, handle, call.stream);
    Serve(handle, *served, call);
    return ncclSuccess;
  });
}

}  // namespace

// Exports a collective, and its variant with a config. The three lists in
// parentheses say what comes between `type` and `comm`: as parameters, as
// arguments, and as the reduction and the root of a Call.
#define COTERIE_EXPORT_COLLECTIVE(name, operation, parameters, arguments,    \
                                  fields)                                    \
  COTERIE_EXPORT(ncclResult_t, name, const void* send, void* recv,           \
                 size_t count, ncclDataType_t type,                          \
                 COTERIE_UNWRAP parameters ncclComm_t comm,                  \
                 cudaStream_t stream) {                                      \
    return Dispatch(comm, {Operation::operation, send, recv, count, type,    \
                           COTERIE_UNWRAP fields stream});                   \
  }                                                                          \
  COTERIE_EXPORT_NEWER(ncclResult_t, name##Config, const void* send,         \
                       void* recv, size_t count, ncclDataType_t type,        \
                       COTERIE_UNWRAP parameters ncclComm_t comm,            \
                       cudaStream_t stream, const void* config) {            \
    const auto forward = [&] {                                               \
      return COTERIE_FORWARD(name##Config, send, recv, count, type,          \
                             COTERIE_UNWRAP arguments comm, stream, config); \
    };                                                                       \
    return Dispatch(comm,                                                    \
                    {Operation::operation, send, recv, count, type,          \
                     COTERIE_UNWRAP fields stream},                          \
                    config, forward);                                        \
  }
#define COTERIE_UNWRAP(...) __VA_ARGS__ __VA_OPT__(, )

COTERIE_EXPORT_COLLECTIVE(ncclAllReduce, kAllReduce, (ncclRedOp_t op), (op),
                          (op, 0))
COTERIE_EXPORT_COLLECTIVE(ncclReduce, kReduce, (ncclRedOp_t op, int root),
                          (op, root), (op, root))
COTERIE_EXPORT_COLLECTIVE(ncclReduceScatter, kReduceScatter, (ncclRedOp_t op),
                          (op), (op, 0))
COTERIE_EXPORT_COLLECTIVE(ncclBroadcast, kBroadcast, (int root), (root),
                          (ncclSum, root))
COTERIE_EXPORT_COLLECTIVE(ncclAllGather, kAllGather, (), (), (ncclSum, 0))
COTERIE_EXPORT_COLLECTIVE(ncclAlltoAll, kAllToAll, (), (), (ncclSum, 0))
COTERIE_EXPORT_COLLECTIVE(ncclGather, kGather, (int root), (root),
                          (ncclSum, root))
COTERIE_EXPORT_COLLECTIVE(ncclScatter, kScatter, (int root), (root),
                          (ncclSum, root))

COTERIE_EXPORT(ncclResult_t, ncclBcast, void* data, size_t count,
               ncclDataType_t type, int root, ncclComm_t comm,
               cudaStream_t stream) {
  return Dispatch(comm, {Operation::kBroadcast, data, data, count, type,
                         ncclSum, root, stream});
}

COTERIE_EXPORT(ncclResult_t, ncclSend, const void* send, size_t count,
               ncclDataType_t type, int peer, ncclComm_t comm,
               cudaStream_t stream) {
  return Dispatch(comm, {Operation::kSend, send, nullptr, count, type, ncclSum,
                         peer, stream});
}

COTERIE_EXPORT(ncclResult_t, ncclRecv, void* recv, size_t count,
               ncclDataType_t type, int peer, ncclComm_t comm,
               cudaStream_t stream) {
  return Dispatch(comm, {Operation::kRecv, nullptr, recv, count, type, ncclSum,
                         peer, stream});
}

COTERIE_EXPORT(ncclResult_t, ncclRedOpCreatePreMulSum, ncclRedOp_t* op,
               void* scalar, ncclDataType_t type,
               ncclScalarResidence_t residence, ncclComm_t comm) {
  return ReportErrors([&] {
    if (!IsServed(comm)) {
      return COTERIE_FORWARD(ncclRedOpCreatePreMulSum, op, scalar, type,
                             residence, comm);
    }
    RequireNotNull(op, "op");
    RequireNotNull(scalar, "scalar");
    const size_t size = SizeOf(type);
    Factor factor = {type};
    if (residence == ncclScalarHostImmediate) {
      std::memcpy(&factor.bits, scalar, size);
    } else {
      factor.address = scalar;
    }
    *op = Comm::Find(comm)->formed().served->AddFactor(factor);
    return ncclSuccess;
  });
}

COTERIE_EXPORT(ncclResult_t, ncclRedOpDestroy, ncclRedOp_t op,
               ncclComm_t comm) {
  return ReportErrors([&] {
    if (!IsServed(comm)) return COTERIE_FORWARD(ncclRedOpDestroy, op, comm);
    Comm::Find(comm)->formed().served->RemoveFactor(op);
    return ncclSuccess;
  });
}

COTERIE_EXPORT(ncclResult_t, ncclGroupStart) {
  return ReportErrors([] {
    group::Start();
    return ncclSuccess;
  });
}

COTERIE_EXPORT(ncclResult_t, ncclGroupEnd) { return ReportErrors(group::End); }

COTERIE_EXPORT(ncclResult_t, ncclGroupSimulateEnd, ncclSimInfo_t* info) {
  return ReportErrors([&] { return group::Simulate(info); });
}

}  // namespace coterie::drop_in
