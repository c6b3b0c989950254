// The checks of an RMSNorm's numbers, which calls and programs share.
#ifndef COTERIE_RUNTIME_COLLECTIVE_NORM_CHECKS_H_
#define COTERIE_RUNTIME_COLLECTIVE_NORM_CHECKS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "runtime/base/element_type.h"

namespace coterie {

// A failure is an InvalidArgument that names the field.
absl::Status CheckNormNumbers(ElementType type, uint64_t hidden_size, float eps,
                              float weight_bias);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_NORM_CHECKS_H_
