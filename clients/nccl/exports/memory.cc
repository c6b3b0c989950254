// NCCL's functions that register memory with a communicator.
#include "clients/nccl/exports/export.h"

namespace coterie::drop_in {

// This registration is only a hint, and Coterie has no use for it.
COTERIE_EXPORT(ncclResult_t, ncclCommRegister, ncclComm_t comm, void* data,
               size_t size, void** handle) {
  return ReportErrors([&] {
    if (!IsServed(comm))
      return COTERIE_FORWARD(ncclCommRegister, comm, data, size, handle);
    RequireNotNull(handle, "handle");
    *handle = data;
    return ncclSuccess;
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommDeregister, ncclComm_t comm,
               void* handle) {
  return ReportErrors([&] {
    return IsServed(comm) ? ncclSuccess
                          : COTERIE_FORWARD(ncclCommDeregister, comm, handle);
  });
}

COTERIE_EXPORT(ncclResult_t, ncclCommWindowRegister, ncclComm_t comm,
               void* data, size_t size, ncclWindow_t* window, int flags) {
  return group::Run([&] {
    if (FindServer(comm) == nullptr) {
      return COTERIE_FORWARD(ncclCommWindowRegister, comm, data, size, window,
                             flags);
    }
    RequireNotNull(window, "win");
    *window = nullptr;
    RequireNotNull(data, "buff");
    if (size == 0) Refuse("size is 0");
    const std::shared_ptr<Comm> own = Comm::Find(comm);
    const auto work = [=] {
      *window = own->windows().Register(own->formed(), data, size, flags,
                                        [&] { own->CheckNotAborted(); });
    };
    return group::AddJob({own, work});
  });
}

// NCCL finishes this call at once, even on a non-blocking communicator.
COTERIE_EXPORT(ncclResult_t, ncclCommWindowDeregister, ncclComm_t comm,
               ncclWindow_t window) {
  return ReportErrors([&] {
    if (!IsServed(comm))
      return COTERIE_FORWARD(ncclCommWindowDeregister, comm, window);
    if (window == nullptr) return ncclSuccess;
    const std::shared_ptr<Comm> own = Comm::Find(comm);
    own->windows().Deregister(own->formed(), window,
                              [&] { own->CheckNotAborted(); });
    return ncclSuccess;
  });
}

COTERIE_EXPORT_NEWER(ncclResult_t, ncclWinGetUserPtr, ncclComm_t comm,
                     ncclWindow_t window, void** data) {
  return ReportErrors([&] {
    if (!IsServed(comm) || window == nullptr)
      return COTERIE_FORWARD(ncclWinGetUserPtr, comm, window, data);
    RequireNotNull(data, "outUserPtr");
    *data = Comm::Find(comm)->windows().FindData(window);
    return ncclSuccess;
  });
}

}  // namespace coterie::drop_in
