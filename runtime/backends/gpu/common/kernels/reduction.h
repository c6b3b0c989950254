// The reduction code that all GPU kernels share. It always combines the ranks
// in rank order, so all its users give the same bits.
//
// The element type is a template argument, but the kind of reduction is a
// run-time branch that all threads take alike. The kernels are bound by memory,
// so the branch costs little, and the build has a fifth as many kernels.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_REDUCTION_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_REDUCTION_H_

#include <cstdint>
#include <type_traits>

#include "runtime/base/arithmetic.h"
#include "runtime/cuda/kernels/kernel.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::gpu {

// Sums of these types dominate training and inference, so they get their own
// unrolled code.
template <typename T>
inline constexpr bool kHasFastSum =
    std::is_same_v<T, float> || std::is_same_v<T, F16> ||
    std::is_same_v<T, BF16>;

template <typename T>
COTERIE_DEVICE bool IsFastSum(Reduction reduction) {
  return kHasFastSum<T> &&
         (reduction == Reduction::kSum || reduction == Reduction::kAverage);
}

// Not inlined, because a division takes dozens of instructions and a Vector has
// up to sixteen elements.
template <typename T>
COTERIE_DEVICE_COLD T DivideOutOfLine(T total, int num_ranks) {
  return Divide(total, num_ranks);
}

// The running totals of a Vector's elements.
template <typename T>
class Totals {
 public:
  COTERIE_DEVICE void Start(cuda::Vector first) {
    const auto elements = BitCast<Elements>(first);
    COTERIE_UNROLL
    for (int i = 0; i < kCount; ++i) totals_[i] = Widen(elements.at[i]);
  }

  COTERIE_DEVICE void Add(Reduction reduction, cuda::Vector next) {
    const auto elements = BitCast<Elements>(next);
    // An average is a sum until Result divides it.
    if (reduction == Reduction::kAverage) reduction = Reduction::kSum;
    VisitReduction<T>(reduction, [&]<Reduction kReduction>() {
      COTERIE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        totals_[i] = Combine<kReduction>(totals_[i], Widen(elements.at[i]));
      }
    });
  }

  COTERIE_DEVICE cuda::Vector Result(Reduction reduction, int num_ranks) {
    if constexpr (Reducible<T, Reduction::kAverage>) {
      if (reduction == Reduction::kAverage) {
        COTERIE_UNROLL
        for (auto& total : totals_) total = DivideOutOfLine(total, num_ranks);
      }
    }
    Elements elements;
    COTERIE_UNROLL
    for (int i = 0; i < kCount; ++i) elements.at[i] = Narrow<T>(totals_[i]);
    return BitCast<cuda::Vector>(elements);
  }

 private:
  static constexpr int kCount = cuda::kVectorSize / sizeof(T);
  struct Elements {
    T at[kCount];
  };

  Accumulator<T> totals_[kCount] = {};
};

// The sum or average of the first `num_ranks` vectors.
template <typename T, int kWidth>
COTERIE_DEVICE cuda::Vector SumVectors(Reduction reduction, int num_ranks,
                                       const cuda::Vector (&vectors)[kWidth]) {
  Totals<T> totals;
  totals.Start(vectors[0]);
  COTERIE_UNROLL
  for (int rank = 1; rank < kWidth; ++rank) {
    if (rank < num_ranks) totals.Add(Reduction::kSum, vectors[rank]);
  }
  return totals.Result(reduction, num_ranks);
}

// Reduces one vector from each rank, in rank order. `fetch(first, fetched)`
// loads the vectors of `kWidth` ranks, starting at rank `first`, so that those
// loads are in flight together.
template <typename T, int kWidth, typename Fetch>
COTERIE_DEVICE cuda::Vector ReduceVector(Reduction reduction, int num_ranks,
                                         const Fetch& fetch) {
  Totals<T> totals;
  COTERIE_NO_UNROLL
  for (int first = 0; first < num_ranks; first += kWidth) {
    cuda::Vector fetched[kWidth] = {};
    fetch(first, fetched);
    if (IsFastSum<T>(reduction) && num_ranks <= kWidth)
      return SumVectors<T>(reduction, num_ranks, fetched);
    // The loop shifts the vectors down, so that it needs only constant indices
    // and they stay in registers. Unrolling it would repeat all the arithmetic.
    COTERIE_NO_UNROLL
    for (int rank = first; rank < first + kWidth && rank < num_ranks; ++rank) {
      if (rank == 0) {
        totals.Start(fetched[0]);
      } else {
        totals.Add(reduction, fetched[0]);
      }
      COTERIE_UNROLL
      for (int i = 1; i < kWidth; ++i) fetched[i - 1] = fetched[i];
    }
  }
  return totals.Result(reduction, num_ranks);
}

// Reduces a range with all the threads of a block. It reads `input_of(rank)`
// for each rank, and writes the result to each `output_of(index)`. An output
// may be one of the inputs.
template <typename Inputs, typename Outputs>
struct RangeReduction {
  // `is_aligned` says that all inputs and outputs are aligned to a Vector.
  template <typename Gpu, typename T>
  COTERIE_DEVICE void Run(uint32_t size, bool is_aligned) const {
    uint32_t done = 0;
    if constexpr (kHasFastSum<T>) {
      if (is_aligned && IsFastSum<T>(reduction) && num_ranks <= 8) {
        done = size & ~(cuda::kVectorSize - 1);
        if (num_ranks <= 2) {
          SumAligned<Gpu, T, 2>(done);
        } else if (num_ranks <= 4) {
          SumAligned<Gpu, T, 4>(done);
        } else {
          SumAligned<Gpu, T, 8>(done);
        }
      }
    }
    cuda::ForEachVector(cuda::WholeBlock<Gpu>(), done, size, [&](uint32_t at) {
      constexpr int kWidth = 4;
      const cuda::Vector result = ReduceVector<T, kWidth>(
          reduction, num_ranks, [&](int first, cuda::Vector(&fetched)[kWidth]) {
            COTERIE_UNROLL
            for (int i = 0; i < kWidth; ++i) {
              if (first + i < num_ranks)
                fetched[i] =
                    cuda::LoadVector(input_of(first + i) + at, size - at);
            }
          });
      COTERIE_NO_UNROLL
      for (int output = 0; output < num_outputs; ++output)
        cuda::StoreVector(output_of(output) + at, size - at, result);
    });
  }

  // In each iteration, a thread loads `kDepth` vectors from each of up to
  // `kWidth` ranks.
  template <typename Gpu, typename T, int kWidth>
  COTERIE_DEVICE void SumAligned(uint32_t size) const {
    constexpr uint32_t kDepth = (cuda::kLoadsInFlight + kWidth - 1) / kWidth;
    const uint32_t stride = Gpu::NumThreads() * cuda::kVectorSize;
    COTERIE_NO_UNROLL
    for (uint32_t at = Gpu::Thread() * cuda::kVectorSize; at < size;
         at += kDepth * stride) {
      cuda::Vector vectors[kDepth][kWidth];
      COTERIE_UNROLL
      for (int rank = 0; rank < kWidth; ++rank) {
        const std::byte* input = input_of(rank < num_ranks ? rank : 0) + at;
        COTERIE_UNROLL
        for (uint32_t i = 0; i < kDepth; ++i) {
          vectors[i][rank] =
              Gpu::LoadIf(rank < num_ranks && at + i * stride < size, input,
                          i * stride, streaming.inputs >> rank & 1);
        }
      }
      cuda::Vector sums[kDepth];
      COTERIE_UNROLL
      for (uint32_t i = 0; i < kDepth; ++i)
        sums[i] = SumVectors<T>(reduction, num_ranks, vectors[i]);
      COTERIE_NO_UNROLL
      for (int output = 0; output < num_outputs; ++output) {
        std::byte* to = output_of(output) + at;
        COTERIE_UNROLL
        for (uint32_t i = 0; i < kDepth; ++i) {
          Gpu::StoreIf(at + i * stride < size, to, i * stride,
                       streaming.outputs >> output & 1, sums[i]);
        }
      }
    }
  }

  Reduction reduction;
  int num_ranks;
  Inputs input_of;
  int num_outputs;
  Outputs output_of;
  cuda::StreamingMask streaming;
};

template <typename Gpu, typename T, typename Inputs, typename Outputs>
COTERIE_DEVICE void ReduceRange(Reduction reduction, int num_ranks,
                                const Inputs& input_of, uint32_t size,
                                int num_outputs, const Outputs& output_of,
                                bool is_aligned,
                                cuda::StreamingMask streaming = {}) {
  RangeReduction<const Inputs&, const Outputs&>{
      reduction, num_ranks, input_of, num_outputs, output_of, streaming}
      .template Run<Gpu, T>(size, is_aligned);
}

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_REDUCTION_H_
