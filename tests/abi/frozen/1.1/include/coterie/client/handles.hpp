// Part of coterie/coterie.hpp: handles that free themselves.
#ifndef COTERIE_CLIENT_HANDLES_HPP_
#define COTERIE_CLIENT_HANDLES_HPP_

#include <memory>

#include "coterie/client/table.hpp"
#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

namespace internal {

// The deleter of every handle. The plugin refuses to destroy a handle only if
// the argument struct is malformed, so these calls do not throw.
struct Destroy {
#define COTERIE_DEFINE_DESTROY(Name, field)       \
  void operator()(Coterie_##Name* handle) const { \
    Coterie_##Name##_Destroy_Args args{};         \
    args.field = handle;                          \
    Name##_Destroy(args);                         \
  }
  COTERIE_DEFINE_DESTROY(Allocation, allocation)
  COTERIE_DEFINE_DESTROY(Blob, blob)
  COTERIE_DEFINE_DESTROY(Client, client)
  COTERIE_DEFINE_DESTROY(Clique, clique)
  COTERIE_DEFINE_DESTROY(CliqueLock, lock)
  COTERIE_DEFINE_DESTROY(Communicator, communicator)
  COTERIE_DEFINE_DESTROY(DeviceCommunicator, device_communicator)
  COTERIE_DEFINE_DESTROY(Event, event)
  COTERIE_DEFINE_DESTROY(Executor, executor)
  COTERIE_DEFINE_DESTROY(KernelMetadata, metadata)
  COTERIE_DEFINE_DESTROY(Multimem, multimem)
  COTERIE_DEFINE_DESTROY(MultimemRegistry, registry)
  COTERIE_DEFINE_DESTROY(Program, program)
  COTERIE_DEFINE_DESTROY(ProgramBuilder, builder)
  COTERIE_DEFINE_DESTROY(Signals, signals)
  COTERIE_DEFINE_DESTROY(Stream, stream)
  COTERIE_DEFINE_DESTROY(SymmetricMemory, symmetric_memory)
#undef COTERIE_DEFINE_DESTROY
};

}  // namespace internal

// Owns a C handle, and destroys it at the end of its scope. `get()` gives the C
// handle. Handles may be destroyed in any order.
template <typename T>
using Handle = std::unique_ptr<T, internal::Destroy>;

using Allocation = Handle<Coterie_Allocation>;
using Blob = Handle<Coterie_Blob>;
using Client = Handle<Coterie_Client>;
using Clique = Handle<Coterie_Clique>;
using CliqueLock = Handle<Coterie_CliqueLock>;
using Communicator = Handle<Coterie_Communicator>;
using DeviceCommunicator = Handle<Coterie_DeviceCommunicator>;
using Event = Handle<Coterie_Event>;
using Executor = Handle<Coterie_Executor>;
using KernelMetadata = Handle<Coterie_KernelMetadata>;
using Multimem = Handle<Coterie_Multimem>;
using MultimemRegistry = Handle<Coterie_MultimemRegistry>;
using Program = Handle<Coterie_Program>;
using ProgramBuilder = Handle<Coterie_ProgramBuilder>;
using Signals = Handle<Coterie_Signals>;
using Stream = Handle<Coterie_Stream>;
using SymmetricMemory = Handle<Coterie_SymmetricMemory>;

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_HANDLES_HPP_
