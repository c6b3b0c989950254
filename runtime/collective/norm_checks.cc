// Implements CheckNormNumbers.
#include "runtime/collective/norm_checks.h"

#include <cmath>

#include "runtime/base/refuse.h"
#include "runtime/collective/rms_norm.h"

namespace coterie {

absl::Status CheckNormNumbers(ElementType type, uint64_t hidden_size, float eps,
                              float weight_bias) {
  if (!RmsNorm::Takes(type)) {
    return Refuse("element_type is ", NameOf(type),
                  ", but RMSNorm takes f32, f16 or bf16");
  }
  if (hidden_size == 0 || hidden_size > RmsNorm::kMaxHiddenSize) {
    return Refuse("hidden_size is ", hidden_size, ", but must be from 1 to ",
                  RmsNorm::kMaxHiddenSize);
  }
  if (!std::isfinite(eps) || eps < 0)
    return Refuse("eps is ", eps, ", but must be finite and not negative");
  if (!std::isfinite(weight_bias))
    return Refuse("weight_bias is ", weight_bias, ", but must be finite");
  return absl::OkStatus();
}

}  // namespace coterie
