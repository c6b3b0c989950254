// Registers each window with the plugin and with the real NCCL.
#include "clients/nccl/windows.h"

#include <utility>

#include "clients/nccl/errors.h"
#include "clients/nccl/real_library.h"

namespace coterie::drop_in {

ncclWindow_t Windows::Register(const FormedComm& formed, void* data,
                               size_t size, int flags, const Check& check) {
  const Check in_time =
      WithDeadline(check, formed.timeout, "the window's other ranks");
  auto window = std::make_unique<Window>();
  window->data = data;
  // Only with this flag has the program promised that all ranks use the same
  // offsets in each call.
  const bool is_symmetric = (flags & NCCL_WIN_COLL_SYMMETRIC) != 0;
  if (is_symmetric)
    window->memory = formed.served->MakeSymmetric(data, size, in_time);

  void* handle = nullptr;
  if (formed.real != nullptr && HasReal("ncclCommWindowRegister")) {
    handle = formed.real->Run(
        "ncclCommWindowRegister",
        [=](ncclComm_t comm, void** output) {
          return COTERIE_REAL(ncclCommWindowRegister)(
              comm, data, size, reinterpret_cast<ncclWindow_t*>(output), flags);
        },
        in_time);
  }
  window->is_real = handle != nullptr;
  if (!window->is_real && !is_symmetric) return nullptr;
  if (!window->is_real) handle = window.get();
  const std::scoped_lock lock(mutex_);
  windows_[static_cast<ncclWindow_t>(handle)] = std::move(window);
  return static_cast<ncclWindow_t>(handle);
}

void Windows::Deregister(const FormedComm& formed, ncclWindow_t handle,
                         const Check& check) {
  std::unique_lock lock(mutex_);
  const auto removed = windows_.extract(handle);
  lock.unlock();
  if (removed.empty()) Refuse("the communicator has no such window");
  if (!removed.mapped()->is_real) return;
  formed.real->Run(
      "ncclCommWindowDeregister",
      [handle](ncclComm_t comm, void**) {
        return COTERIE_REAL(ncclCommWindowDeregister)(comm, handle);
      },
      WithDeadline(check, formed.timeout, "NCCL to release a window"));
}

void* Windows::FindData(ncclWindow_t handle) {
  const std::scoped_lock lock(mutex_);
  const auto found = windows_.find(handle);
  if (found == windows_.end()) Refuse("the communicator has no such window");
  return found->second->data;
}

void Windows::Clear() {
  const std::scoped_lock lock(mutex_);
  windows_.clear();
}

}  // namespace coterie::drop_in
