// The residual addition and RMSNorm that can follow an all-reduce: their
// arguments, and the arithmetic that CPUs and GPUs share. docs/numbers.md
// defines the result. Kernels include this header too.
#ifndef COTERIE_RUNTIME_COLLECTIVE_RMS_NORM_H_
#define COTERIE_RUNTIME_COLLECTIVE_RMS_NORM_H_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "runtime/base/arithmetic.h"
#include "runtime/base/element_type.h"
#include "runtime/base/host_device.h"

namespace coterie {

// What one rank does with the rows of an all-reduce's sum. The buffers have the
// call's element type, apart from a `normed` that is scaled.
struct RmsNorm {
  static constexpr uint32_t kMaxHiddenSize = 65536;
  // The most bytes in a row.
  static constexpr uint32_t kMaxRowSize = kMaxHiddenSize * sizeof(float);

  static constexpr bool Takes(ElementType type) {
    return type == ElementType::kF32 || type == ElementType::kF16 ||
           type == ElementType::kBF16;
  }

  // The bytes of one row of `normed`.
  COTERIE_HOST_DEVICE uint32_t normed_row_size() const {
    return output_scale != nullptr ? hidden_size : row_size;
  }

  // The same work for the rows from `row` on.
  RmsNorm From(uint64_t row) const {
    RmsNorm rest = *this;
    if (residual != nullptr) rest.residual += row * row_size;
    rest.residual_out += row * row_size;
    rest.normed += row * normed_row_size();
    return rest;
  }

  // The factor for a row with this sum of squares.
  COTERIE_HOST_DEVICE float InverseRms(float sum_of_squares) const {
    return 1.0F / sqrtf(sum_of_squares / static_cast<float>(hidden_size) + eps);
  }

  // One element of the result, before it is rounded to the call's type.
  COTERIE_HOST_DEVICE float Normalize(float value, float inverse_rms,
                                      float its_weight) const {
    return value * inverse_rms * (its_weight + weight_bias);
  }

  const std::byte* residual;  // Null if there is none.
  const std::byte* weight;
  const float* output_scale;  // Null unless `normed` holds f8e4m3fn.
  std::byte* residual_out;
  std::byte* normed;
  uint32_t hidden_size;  // The elements of a row.
  uint32_t row_size;     // The bytes of a row.
  float eps;
  float weight_bias;
};

// Rounds to f8e4m3fn. A value beyond the format's range becomes the largest
// finite value of its sign, where Narrow would give NaN.
COTERIE_HOST_DEVICE F8E4M3FN Saturate(float value) {
  constexpr float kLargest = 448;
  value = value > kLargest ? kLargest : value;
  return Narrow<F8E4M3FN>(value < -kLargest ? -kLargest : value);
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_RMS_NORM_H_
