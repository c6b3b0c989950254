// Macros that export one of NCCL's functions, and that forward a call.
#ifndef COTERIE_CLIENTS_NCCL_EXPORTS_EXPORT_H_
#define COTERIE_CLIENTS_NCCL_EXPORTS_EXPORT_H_

#include <nccl.h>

#include <type_traits>

#include "clients/nccl/comm.h"
#include "clients/nccl/errors.h"
#include "clients/nccl/group.h"
#include "clients/nccl/real_library.h"

// Begins the definition of a function, which is exported as `name` and also,
// for NCCL's profiling interface, as p`name`. It is a C++ function with those
// symbols, so it cannot clash with whichever version of nccl.h is installed. A
// pointer to a struct that the drop-in does not read is declared as void*.
#define COTERIE_EXPORT_NEWER(Result, name, ...)                       \
  [[gnu::visibility("default")]] Result name(__VA_ARGS__) asm(#name); \
  [[gnu::visibility("default"), gnu::alias(#name)]] Result p##name(   \
      __VA_ARGS__) asm("p" #name);                                    \
  Result name(__VA_ARGS__)

// The same for a function that every supported nccl.h declares.
#define COTERIE_EXPORT(Result, name, ...)                               \
  static_assert(std::is_same_v<decltype(::name), Result(__VA_ARGS__)>); \
  COTERIE_EXPORT_NEWER(Result, name, __VA_ARGS__)

// Within the definition of `name`, calls the real NCCL's function of that name.
// It replaces the drop-in's communicators with the real NCCL's.
#define COTERIE_FORWARD(name, ...) \
  ::coterie::drop_in::Forward(     \
      #name, COTERIE_REAL_AS(decltype(name), name) __VA_OPT__(, ) __VA_ARGS__)

namespace coterie::drop_in {

template <typename T>
T ToReal(const char* /*function*/, T argument) {
  return argument;
}

// A null communicator is left for the real NCCL to accept or refuse.
inline ncclComm_t ToReal(const char* function, ncclComm_t handle) {
  if (handle == nullptr) return nullptr;
  const Comm* const comm = Comm::Find(handle).get();
  return comm != nullptr ? comm->RealHandle(function) : handle;
}

// Passes on a result of the real NCCL, whose text ncclGetLastError then gives.
inline ncclResult_t FromReal(ncclResult_t result) {
  if (result != ncclSuccess && result != ncclInProgress) ForgetLastError();
  return result;
}

template <typename Result, typename... Parameters>
Result Forward([[maybe_unused]] const char* name,
               Result (*function)(Parameters...),
               std::type_identity_t<Parameters>... arguments) {
  group::IncludeRealNccl();
  if constexpr (std::is_same_v<Result, ncclResult_t>) {
    return FromReal(function(ToReal(name, arguments)...));
  } else {
    return function(ToReal(name, arguments)...);
  }
}

// Returns null if the calls on `handle` go to the real NCCL.
inline ServedComm* FindServer(ncclComm_t handle) {
  const Comm* const comm = Comm::Find(handle).get();
  return comm != nullptr ? comm->FindServer() : nullptr;
}

// Like FindServer, but a revoked communicator counts too.
inline bool IsServed(ncclComm_t handle) {
  const Comm* const comm = Comm::Find(handle).get();
  return comm != nullptr && comm->CheckReady().served != nullptr;
}

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_EXPORTS_EXPORT_H_
