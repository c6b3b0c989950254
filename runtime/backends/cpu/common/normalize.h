// The residual addition and RMSNorm of the CPU backends.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_NORMALIZE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_NORMALIZE_H_

#include <cstddef>

#include "runtime/base/element_type.h"
#include "runtime/collective/rms_norm.h"

namespace coterie::cpu {

// Writes both outputs of `norm` for `num_rows` rows, from the ranks' sums of
// those rows. It uses the best instruction set of this processor.
void NormalizeRows(ElementType type, const RmsNorm& norm, const std::byte* sums,
                   size_t num_rows);

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_NORMALIZE_H_
