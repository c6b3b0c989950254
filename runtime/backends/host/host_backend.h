#ifndef COTERIE_RUNTIME_BACKENDS_HOST_HOST_BACKEND_H_
#define COTERIE_RUNTIME_BACKENDS_HOST_HOST_BACKEND_H_

#include <memory>

#include "runtime/core/backend.h"

namespace coterie::host {

// Collectives over shared memory, for the threads and processes of one machine.
std::unique_ptr<Backend> CreateBackend();

}  // namespace coterie::host

#endif  // COTERIE_RUNTIME_BACKENDS_HOST_HOST_BACKEND_H_
