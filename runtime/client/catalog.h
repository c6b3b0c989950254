// Opens backends by name. Only the catalog knows every backend.
#ifndef COTERIE_RUNTIME_CLIENT_CATALOG_H_
#define COTERIE_RUNTIME_CLIENT_CATALOG_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backend/backend.h"
#include "runtime/options/options.h"

namespace coterie {

// Opens the backend that `options.backend` names. kAuto means `cuda` if that is
// available and `host` otherwise, and is replaced in `options` by the choice.
// With a GPU whose driver is too old, kAuto is an error.
absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(Options& options,
                                                     const Logger& logger);

// Lists the backends, libraries and GPUs of this machine, with the reason for
// each that is unavailable.
std::vector<Capability> SurveyMachine(const Options& options);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIENT_CATALOG_H_
