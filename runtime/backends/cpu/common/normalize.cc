// Implements NormalizeRows. Highway compiles this file once for each
// instruction set.
#include "runtime/backends/cpu/common/normalize.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/backends/cpu/common/float_mode.h"
#include "runtime/backends/cpu/common/reduce.h"
#include "runtime/backends/cpu/common/simd_targets.h"
#include "runtime/base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/backends/cpu/common/normalize.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.
#include "hwy/highway.h"
#include "runtime/backends/cpu/common/float_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace coterie::cpu::HWY_NAMESPACE {

// A row's squares are first summed in runs of this many elements.
constexpr size_t kRunLength = 32;

// Sums neighbours, then neighbouring sums, and so on. It overwrites `values`.
inline float SumPairwise(float* values, size_t count) {
  for (; count > 1; count = (count + 1) / 2) {
    for (size_t i = 0; i < count / 2; ++i)
      values[i] = values[2 * i] + values[2 * i + 1];
    if (count % 2 != 0) values[count / 2] = values[count - 1];
  }
  return values[0];
}

// The scalar target lacks these operations, and has no use for this function.
#if HWY_TARGET != HWY_SCALAR
// Returns the sums of the neighbouring lanes of `low`, and then those of
// `high`.
template <typename D>
HWY_INLINE hn::Vec<D> AddNeighbours(D d, hn::Vec<D> low, hn::Vec<D> high) {
  return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
}
#endif

// Lane i of the result is the pairwise sum of the squares of the `kLength`
// elements that start at `from[i * kLength]`.
template <size_t kLength, typename T, typename D>
HWY_INLINE hn::Vec<D> SumSquaresOfRuns(D d, const T* from) {
  if constexpr (kLength > 2) {
    const T* second = from + kLength / 2 * hn::Lanes(d);
    return AddNeighbours(d, SumSquaresOfRuns<kLength / 2>(d, from),
                         SumSquaresOfRuns<kLength / 2>(d, second));
  } else {
    const auto [a, b] = LoadWidened(d, from);
    // A Pair of bf16 already has the neighbours in matching lanes.
    if constexpr (std::is_same_v<T, BF16>) {
      return hn::Add(hn::Mul(a, a), hn::Mul(b, b));
    } else {
      return AddNeighbours(d, hn::Mul(a, a), hn::Mul(b, b));
    }
  }
}

template <typename T>
float SumSquares(const T* row, size_t count) {
  float runs[RmsNorm::kMaxHiddenSize / kRunLength];
  size_t num_runs = 0;
  if constexpr (kHasVectors && sizeof(T) > 1) {
    const hn::ScalableTag<Accumulator<T>> d;
    for (; (num_runs + hn::Lanes(d)) * kRunLength <= count;
         num_runs += hn::Lanes(d)) {
      hn::StoreU(SumSquaresOfRuns<kRunLength>(d, row + num_runs * kRunLength),
                 d, runs + num_runs);
    }
  }
  for (size_t at = num_runs * kRunLength; at < count; at += kRunLength) {
    const size_t length = std::min(kRunLength, count - at);
    float squares[kRunLength];
    for (size_t i = 0; i < length; ++i)
      squares[i] = Widen(row[at + i]) * Widen(row[at + i]);
    runs[num_runs++] = SumPairwise(squares, length);
  }
  return SumPairwise(runs, num_runs);
}

// Applies RmsNorm::Normalize to `count` elements. `norm` is a copy, so the
// compiler knows that the stores do not change it.
template <typename T>
void Rescale(const RmsNorm norm, float inverse_rms, const T* values,
             const T* weights, T* output, size_t count) {
  size_t at = 0;
  if constexpr (kHasVectors && sizeof(T) > 1) {
    using D = hn::ScalableTag<Accumulator<T>>;
    const D d;
    const auto factor = hn::Set(d, inverse_rms);
    const auto bias = hn::Set(d, norm.weight_bias);
    for (; at + 2 * hn::Lanes(d) <= count; at += 2 * hn::Lanes(d)) {
      const auto [a, b] = LoadWidened(d, values + at);
      const auto [weight_a, weight_b] = LoadWidened(d, weights + at);
      const Pair<D> result = {
          hn::Mul(hn::Mul(a, factor), hn::Add(weight_a, bias)),
          hn::Mul(hn::Mul(b, factor), hn::Add(weight_b, bias))};
      StoreNarrowed(result, d, output + at);
    }
  }
  for (; at < count; ++at) {
    output[at] = Narrow<T>(
        norm.Normalize(Widen(values[at]), inverse_rms, Widen(weights[at])));
  }
}

template <typename T>
void NormalizeRowOf(const RmsNorm& norm) {
  const size_t count = norm.hidden_size;
  const T* row = reinterpret_cast<const T*>(norm.residual_out);
  const T* weights = reinterpret_cast<const T*>(norm.weight);
  const float inverse_rms = norm.InverseRms(SumSquares(row, count));
  if (norm.output_scale == nullptr) {
    return Rescale(norm, inverse_rms, row, weights,
                   reinterpret_cast<T*>(norm.normed), count);
  }
  constexpr size_t kTile = 512;
  const float inverse_scale = 1.0F / *norm.output_scale;
  auto* output = reinterpret_cast<F8E4M3FN*>(norm.normed);
  for (size_t at = 0; at < count; at += kTile) {
    const size_t length = std::min(kTile, count - at);
    T tile[kTile];
    Rescale(norm, inverse_rms, row + at, weights + at, tile, length);
    for (size_t i = 0; i < length; ++i)
      output[at + i] = Saturate(Widen(tile[i]) * inverse_scale);
  }
}

// Normalizes the first row of `norm.residual_out`.
void NormalizeRow(ElementType type, const RmsNorm& norm) {
  if (type == ElementType::kF16) return NormalizeRowOf<F16>(norm);
  if (type == ElementType::kBF16) return NormalizeRowOf<BF16>(norm);
  NormalizeRowOf<float>(norm);
}

}  // namespace coterie::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace coterie::cpu {

HWY_EXPORT(NormalizeRow);

void NormalizeRows(ElementType type, const RmsNorm& norm, const std::byte* sums,
                   size_t num_rows) {
  const ScopedDefaultFloatMode float_mode;
  for (size_t index = 0; index < num_rows; ++index, sums += norm.row_size) {
    const RmsNorm row = norm.From(index);
    if (row.residual == nullptr) {
      std::memcpy(row.residual_out, sums, row.row_size);
    } else {
      Reduce(type, Reduction::kSum, {sums, row.residual}, row.residual_out,
             row.row_size);
    }
    HWY_DYNAMIC_DISPATCH(NormalizeRow)(type, row);
  }
}

}  // namespace coterie::cpu
#endif  // HWY_ONCE
