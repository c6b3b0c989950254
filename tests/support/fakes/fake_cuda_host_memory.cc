// Memory of the host's own that is registered with the driver.
#include <mutex>
#include <set>

#include "tests/support/fakes/fake_cuda.h"

namespace {

using coterie::fake::Violation;

std::mutex& RegistrationsMutex() {
  static auto& mutex = *new std::mutex;
  return mutex;
}

std::set<void*>& Registrations() {
  static auto& starts = *new std::set<void*>;
  return starts;
}

}  // namespace

CUresult cuMemHostRegister(void* start, size_t size, unsigned /*flags*/) {
  if (coterie::fake::IsToldToFail("cuMemHostRegister"))
    return CUDA_ERROR_OUT_OF_MEMORY;
  if (coterie::fake::CurrentContext() == nullptr)
    return CUDA_ERROR_INVALID_CONTEXT;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  const std::scoped_lock lock(RegistrationsMutex());
  return Registrations().insert(start).second
             ? CUDA_SUCCESS
             : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* start,
                                   unsigned flags) {
  const std::scoped_lock lock(RegistrationsMutex());
  if (flags != 0 || !Registrations().contains(start))
    return CUDA_ERROR_INVALID_VALUE;
  *address = reinterpret_cast<CUdeviceptr>(start);
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* start) {
  coterie::fake::AwaitTurnToFree();
  const std::scoped_lock lock(RegistrationsMutex());
  return Registrations().erase(start) != 0
             ? CUDA_SUCCESS
             : Violation("cuMemHostUnregister", "it is not registered");
}
