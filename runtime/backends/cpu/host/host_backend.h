// The backend `host`.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_HOST_HOST_BACKEND_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_HOST_HOST_BACKEND_H_

#include <memory>

#include "runtime/backend/backend.h"

namespace coterie::cpu {

// Creates the backend for CPUs. It moves data through shared memory within a
// machine, and through UCX between machines.
std::unique_ptr<Backend> CreateHostBackend();

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_HOST_HOST_BACKEND_H_
