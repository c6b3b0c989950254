// NCCL's functions that the drop-in leaves to the real library.
#include <cstdint>

#include "clients/nccl/exports/export.h"

// NCCL 2.32's header makes these empty macros.
#undef ncclResetDebugInit
#undef pncclResetDebugInit

namespace coterie::drop_in {
namespace {

// Calls `forward`. If that fails, a function that has no ncclResult_t to return
// gives an empty team or the number -1, and ncclGetLastError says why.
template <typename Result, typename Body>
Result ForwardOrFail(const Body& forward) {
  try {
    return forward();
  } catch (...) {
    const ncclResult_t error = group::Fail(CurrentError());
    if constexpr (std::is_same_v<Result, ncclResult_t>) return error;
    if constexpr (std::is_same_v<Result, int>) return -1;
    return Result();
  }
}

}  // namespace

// The structs that NCCL's device API passes by value.
struct Team {
  int num_ranks;
  int rank;
  int stride;
};
struct MultimemHandle {
  void* base;
};

#define COTERIE_LIST(...) __VA_ARGS__
#define COTERIE_EXPORT_FORWARDED(Result, name, parameters, arguments)   \
  COTERIE_EXPORT_NEWER(Result, name, COTERIE_LIST parameters) {         \
    return ForwardOrFail<Result>(                                       \
        [&] { return COTERIE_FORWARD(name, COTERIE_LIST arguments); }); \
  }

// The real NCCL's memory can be shared between processes, so Coterie takes it
// as it is.
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclMemAlloc, (void** data, size_t size),
                         (data, size))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclMemFree, (void* data), (data))

// The library and its parameters.
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclSetEncryption, (const void* config),
                         (config))
COTERIE_EXPORT_FORWARDED(void, ncclResetDebugInit, (), ())
COTERIE_EXPORT_FORWARDED(void, ncclResetDebugInitInternal, (), ())
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamBind,
                         (void** parameter, const char* key), (parameter, key))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGet,
                         (void* parameter, void* value, int capacity,
                          int* size),
                         (parameter, value, capacity, size))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetI8,
                         (void* parameter, int8_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetI16,
                         (void* parameter, int16_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetI32,
                         (void* parameter, int32_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetI64,
                         (void* parameter, int64_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetU8,
                         (void* parameter, uint8_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetU16,
                         (void* parameter, uint16_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetU32,
                         (void* parameter, uint32_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetU64,
                         (void* parameter, uint64_t* value), (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetStr,
                         (void* parameter, const char** value),
                         (parameter, value))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetParameter,
                         (const char* key, const char** value, int* size),
                         (key, value, size))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclParamGetAllParameterKeys,
                         (const char*** keys, int* num_keys), (keys, num_keys))
COTERIE_EXPORT_FORWARDED(void, ncclParamDumpAll, (), ())

// These act on the real NCCL's communicator alone.
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclCommGetUniqueId,
                         (ncclComm_t comm, ncclUniqueId* id), (comm, id))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclCommSuspend,
                         (ncclComm_t comm, int flags), (comm, flags))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclCommResume, (ncclComm_t comm),
                         (comm))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclCommMemStats,
                         (ncclComm_t comm, int statistic, uint64_t* value),
                         (comm, statistic, value))

// One-sided transfers.
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclPutSignal,
                         (const void* send, size_t count, ncclDataType_t type,
                          int peer, ncclWindow_t window, size_t offset,
                          int signal, int context, unsigned flags,
                          ncclComm_t comm, cudaStream_t stream),
                         (send, count, type, peer, window, offset, signal,
                          context, flags, comm, stream))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclSignal,
                         (int peer, int signal, int context, unsigned flags,
                          ncclComm_t comm, cudaStream_t stream),
                         (peer, signal, context, flags, comm, stream))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclWaitSignal,
                         (int num_signals, void* signals, ncclComm_t comm,
                          cudaStream_t stream),
                         (num_signals, signals, comm, stream))

// The host's part of the device API.
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclDevCommCreate,
                         (ncclComm_t comm, const void* requirements,
                          void* created),
                         (comm, requirements, created))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclDevCommDestroy,
                         (ncclComm_t comm, const void* created),
                         (comm, created))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGetLsaDevicePointer,
                         (ncclWindow_t window, size_t offset, int rank,
                          void** data),
                         (window, offset, rank, data))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGetPeerDevicePointer,
                         (ncclWindow_t window, size_t offset, int peer,
                          void** data),
                         (window, offset, peer, data))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGetLsaMultimemDevicePointer,
                         (ncclWindow_t window, size_t offset, void** data),
                         (window, offset, data))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGetMultimemDevicePointer,
                         (ncclWindow_t window, size_t offset,
                          MultimemHandle multimem, void** data),
                         (window, offset, multimem, data))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGetMultimemDeviceLeInfo,
                         (ncclWindow_t window, size_t offset, void* id,
                          size_t* found),
                         (window, offset, id, found))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGetCftDeviceLeInfo,
                         (ncclWindow_t window, size_t offset, int peer,
                          Team team, void* id, size_t* found),
                         (window, offset, peer, team, id, found))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGetPeerDeviceLeInfo,
                         (ncclWindow_t window, size_t offset, int peer,
                          void* id, size_t* found),
                         (window, offset, peer, id, found))
COTERIE_EXPORT_FORWARDED(Team, ncclTeamWorld, (ncclComm_t comm), (comm))
COTERIE_EXPORT_FORWARDED(Team, ncclTeamLsa, (ncclComm_t comm), (comm))
COTERIE_EXPORT_FORWARDED(Team, ncclTeamRail, (ncclComm_t comm), (comm))
COTERIE_EXPORT_FORWARDED(Team, ncclTeamCft, (ncclComm_t comm, int mode),
                         (comm, mode))
COTERIE_EXPORT_FORWARDED(Team, ncclTeamCftMultimem, (ncclComm_t comm), (comm))
COTERIE_EXPORT_FORWARDED(int, ncclTeamRankToWorld,
                         (ncclComm_t comm, Team team, int rank),
                         (comm, team, rank))
COTERIE_EXPORT_FORWARDED(int, ncclTeamRankToLsa,
                         (ncclComm_t comm, Team team, int rank),
                         (comm, team, rank))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclLsaBarrierCreateRequirement,
                         (Team team, int num_barriers, void* handle,
                          void* requirement),
                         (team, num_barriers, handle, requirement))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGinBarrierCreateRequirement,
                         (ncclComm_t comm, Team team, int num_barriers,
                          void* handle, void* requirement),
                         (comm, team, num_barriers, handle, requirement))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGinOutboxCreateRequirement,
                         (int num_blocks, int log_size, void* handle,
                          void* requirement),
                         (num_blocks, log_size, handle, requirement))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclGinInboxA2ACreateRequirement,
                         (Team peers, int num_blocks, int log_size,
                          void* handle, void* requirement),
                         (peers, num_blocks, log_size, handle, requirement))
COTERIE_EXPORT_FORWARDED(int, ncclLLA2ACalcSlots, (int max_count, int max_size),
                         (max_count, max_size))
COTERIE_EXPORT_FORWARDED(ncclResult_t, ncclLLA2ACreateRequirement,
                         (int num_blocks, int num_slots, void* handle,
                          void* requirement),
                         (num_blocks, num_slots, handle, requirement))

// The real NCCL calls the next two itself, perhaps within a group of its own.
COTERIE_EXPORT(ncclResult_t, ncclGetVersion, int* version) {
  return ReportErrors([&] { return COTERIE_REAL(ncclGetVersion)(version); });
}

COTERIE_EXPORT(ncclResult_t, ncclGetUniqueId, ncclUniqueId* id) {
  return ReportErrors(
      [&] { return FromReal(COTERIE_REAL(ncclGetUniqueId)(id)); });
}

// Marks this library as a drop-in, and tells the plugin which NCCL to use in
// its place. Returns null if there is none.
extern "C" [[gnu::visibility("default")]] const char* CoterieRealNcclPath() {
  return RealVersion() != 0 ? RealPath().c_str() : nullptr;
}

}  // namespace coterie::drop_in
