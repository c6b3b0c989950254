// NCCL's functions that describe, poll and end a communicator.
#include <cstring>

#include "clients/nccl/config.h"
#include "clients/nccl/exports/export.h"

namespace coterie::drop_in {
namespace {

// Writes what `read` gives for one of the drop-in's communicators, and
// otherwise calls `forward`.
template <typename Read, typename Body>
ncclResult_t Describe(ncclComm_t handle, int* output, const Read& read,
                      const Body& forward) {
  return ReportErrors([&] {
    const Comm* const comm = Comm::Find(handle).get();
    if (comm == nullptr) return forward();
    RequireNotNull(output, "the output");
    comm->CheckReady();
    *output = read(*comm);
    return ncclSuccess;
  });
}

template <typename Body>
ncclResult_t TearDown(ncclComm_t handle, void (Comm::*end)(),
                      const Body& forward) {
  return group::Run([&] {
    if (handle == nullptr) return ncclSuccess;
    const std::shared_ptr<Comm> comm = Comm::Find(handle);
    if (comm == nullptr) return forward();
    const auto work = [comm, end, handle] {
      const std::unique_ptr<ncclComm, void (*)(ncclComm_t)> deleter(
          handle, Comm::DeleteHandle);
      (comm.get()->*end)();
    };
    return group::AddJob({.comm = comm, .work = work, .is_teardown = true});
  });
}

}  // namespace

COTERIE_EXPORT(ncclResult_t, ncclCommCount, ncclComm_t comm, int* count) {
  return Describe(
      comm, count, [](const Comm& own) { return own.formed().num_ranks; },
      [&] { return COTERIE_FORWARD(ncclCommCount, comm, count); });
}

COTERIE_EXPORT(ncclResult_t, ncclCommUserRank, ncclComm_t comm, int* rank) {
  return Describe(
      comm, rank, [](const Comm& own) { return own.formed().rank; },
      [&] { return COTERIE_FORWARD(ncclCommUserRank, comm, rank); });
}

COTERIE_EXPORT(ncclResult_t, ncclCommCuDevice, ncclComm_t comm, int* device) {
  return Describe(
      comm, device, [](const Comm& own) { return own.gpu().ordinal; },
      [&] { return COTERIE_FORWARD(ncclCommCuDevice, comm, device); });
}

COTERIE_EXPORT_NEWER(ncclResult_t, ncclCommQueryProperties, ncclComm_t comm,
                     void* properties) {
  return ReportErrors([&] {
    const Comm* const own = Comm::Find(comm).get();
    if (own == nullptr || own->CheckReady().real != nullptr)
      return COTERIE_FORWARD(ncclCommQueryProperties, comm, properties);
    // Without the real NCCL there is no device API, and zeros say so. Every
    // version of the struct has these four fields after its size and magic.
    constexpr size_t kFieldsOffset = 16;
    const int fields[] = {own->formed().rank, own->formed().num_ranks,
                          own->gpu().ordinal, own->gpu().ordinal};
    RequireNotNull(properties, "props");
    const size_t size = CheckInitialized(properties, "props") - kFieldsOffset;
    char* const start = static_cast<char*>(properties) + kFieldsOffset;
    std::memset(start, 0, size);
    std::memcpy(start, fields, std::min(size, sizeof fields));
    return ncclSuccess;
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommGetAsyncError, ncclComm_t comm,
               ncclResult_t* state) {
  return ReportErrors([&] {
    const Comm* const own = Comm::Find(comm).get();
    if (own == nullptr) return COTERIE_REAL(ncclCommGetAsyncError)(comm, state);
    RequireNotNull(state, "asyncError");
    *state = ReportErrors([&] { return own->GetState(); });
    return ncclSuccess;
  });
}

// As in NCCL, the text is the process's, whatever the communicator.
COTERIE_EXPORT(const char*, ncclGetLastError, ncclComm_t /*comm*/) {
  if (LastError() == nullptr && RealVersion() != 0)
    return COTERIE_REAL(ncclGetLastError)(nullptr);
  const char* const text = LastError();
  return text != nullptr ? text : "";
}

COTERIE_EXPORT(const char*, ncclGetErrorString, ncclResult_t result) {
  return RealVersion() != 0 ? COTERIE_REAL(ncclGetErrorString)(result)
                            : "Coterie's drop-in cannot load the real NCCL";
}

COTERIE_EXPORT(ncclResult_t, ncclCommFinalize, ncclComm_t comm) {
  return group::Run([&] {
    if (comm == nullptr) return ncclSuccess;
    if (!IsServed(comm)) return COTERIE_FORWARD(ncclCommFinalize, comm);
    const std::shared_ptr<Comm> own = Comm::Find(comm);
    if (!own->NoteFinalized())
      Refuse("the communicator has been finalized or revoked already");
    return group::AddJob({own, [own] { own->formed().served->Flush(); }});
  });
}

COTERIE_EXPORT_NEWER(ncclResult_t, ncclCommRevoke, ncclComm_t comm, int flags) {
  return group::Run([&] {
    if (comm == nullptr) return ncclSuccess;
    if (!IsServed(comm)) return COTERIE_FORWARD(ncclCommRevoke, comm, flags);
    const std::shared_ptr<Comm> own = Comm::Find(comm);
    if (flags != 0) Refuse("revokeFlags must be NCCL_REVOKE_DEFAULT");
    if (!own->NoteFinalized())
      Refuse("the communicator has been finalized or revoked already");
    own->Revoke();
    const FormedComm& formed = own->formed();
    if (formed.real == nullptr || !HasReal("ncclCommRevoke"))
      return ncclSuccess;
    const auto revoke_real = [own, &formed] {
      formed.real->Run(
          "ncclCommRevoke",
          [](ncclComm_t real, void**) {
            return COTERIE_REAL_AS(decltype(ncclCommRevoke), ncclCommRevoke)(
                real, 0);
          },
          WithDeadline([&] { own->CheckNotAborted(); }, formed.timeout,
                       "NCCL to revoke its communicator"));
    };
    return group::AddJob({own, revoke_real});
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommDestroy, ncclComm_t comm) {
  return TearDown(comm, &Comm::Destroy,
                  [&] { return COTERIE_FORWARD(ncclCommDestroy, comm); });
}

COTERIE_EXPORT(ncclResult_t, ncclCommAbort, ncclComm_t comm) {
  return TearDown(comm, &Comm::Abort,
                  [&] { return COTERIE_FORWARD(ncclCommAbort, comm); });
}

}  // namespace coterie::drop_in
