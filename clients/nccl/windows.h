// The windows of a communicator that Coterie serves.
#ifndef COTERIE_CLIENTS_NCCL_WINDOWS_H_
#define COTERIE_CLIENTS_NCCL_WINDOWS_H_

#include <nccl.h>

#include <map>
#include <memory>
#include <mutex>

#include "clients/nccl/formed_comm.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {

// A window is symmetric memory of the clique. The program's own kernels may
// read a window's handle, so it is also registered with the real NCCL where
// that is possible, and has the real NCCL's handle. Thread-safe.
class Windows {
 public:
  // Collective. Returns null if neither library has a use for the range.
  ncclWindow_t Register(const FormedComm& formed, void* data, size_t size,
                        int flags, const Check& check);
  void Deregister(const FormedComm& formed, ncclWindow_t handle,
                  const Check& check);

  // Returns the start of the window's range. Refuses an unknown handle.
  void* FindData(ncclWindow_t handle);

  // Leaves the real NCCL's windows to their communicator's end.
  void Clear();

 private:
  struct Window {
    void* data;
    client::SymmetricMemory memory;
    bool is_real;
  };

  std::mutex mutex_;
  std::map<ncclWindow_t, std::unique_ptr<Window>> windows_;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_WINDOWS_H_
