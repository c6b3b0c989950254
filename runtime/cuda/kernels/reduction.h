// The reduction that all kernels share. The element type is compiled in, while
// the kind of reduction is a branch that all threads take alike: the kernels
// wait on memory, and this makes a fifth as many of them.
#ifndef COTERIE_RUNTIME_CUDA_KERNELS_REDUCTION_H_
#define COTERIE_RUNTIME_CUDA_KERNELS_REDUCTION_H_

#include <cstdint>

#include "runtime/base/arithmetic.h"
#include "runtime/cuda/kernels/kernel.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::cuda {

// Ranks whose vectors are fetched together, before any is used.
inline constexpr int kRanksPerFetch = 4;
using Fetched = Vector[kRanksPerFetch];

// A division is dozens of instructions, and a Vector has up to sixteen.
template <typename T>
COTERIE_DEVICE_COLD T DivideOutOfLine(T total, int num_ranks) {
  return Divide(total, num_ranks);
}

// The running totals of a Vector's elements.
template <typename T>
class Totals {
 public:
  COTERIE_DEVICE void Start(Vector first) {
    const auto elements = BitCast<Elements>(first);
    COTERIE_UNROLL
    for (int i = 0; i < kCount; ++i) totals_[i] = Widen(elements.at[i]);
  }

  COTERIE_DEVICE void Add(Reduction reduction, Vector next) {
    const auto elements = BitCast<Elements>(next);
    // An average is a sum until it is finished.
    if (reduction == Reduction::kAverage) reduction = Reduction::kSum;
    VisitReduction<T>(reduction, [&]<Reduction kReduction>() {
      COTERIE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        totals_[i] = Combine<kReduction>(totals_[i], Widen(elements.at[i]));
      }
    });
  }

  COTERIE_DEVICE Vector Result(Reduction reduction, int num_ranks) {
    if constexpr (Reducible<T, Reduction::kAverage>) {
      if (reduction == Reduction::kAverage) {
        COTERIE_UNROLL
        for (auto& total : totals_) total = DivideOutOfLine(total, num_ranks);
      }
    }
    Elements elements;
    COTERIE_UNROLL
    for (int i = 0; i < kCount; ++i) elements.at[i] = Narrow<T>(totals_[i]);
    return BitCast<Vector>(elements);
  }

 private:
  static constexpr int kCount = kVectorSize / sizeof(T);
  struct Elements {
    T at[kCount];
  };

  Accumulator<T> totals_[kCount] = {};
};

// Reduces one vector from each rank, in rank order. `fetch(first, fetched)`
// gives those of the ranks from `first` on.
template <typename T, typename Fetch>
COTERIE_DEVICE Vector ReduceVector(Reduction reduction, int num_ranks,
                                   const Fetch& fetch) {
  Totals<T> totals;
  COTERIE_NO_UNROLL
  for (int first = 0; first < num_ranks; first += kRanksPerFetch) {
    Fetched fetched = {};
    fetch(first, fetched);
    // Shifting the vectors down keeps them in registers, where unrolling this
    // loop would repeat all the arithmetic.
    COTERIE_NO_UNROLL
    for (int rank = first; rank < first + kRanksPerFetch && rank < num_ranks;
         ++rank) {
      if (rank == 0) {
        totals.Start(fetched[0]);
      } else {
        totals.Add(reduction, fetched[0]);
      }
      COTERIE_UNROLL
      for (int i = 1; i < kRanksPerFetch; ++i) fetched[i - 1] = fetched[i];
    }
  }
  return totals.Result(reduction, num_ranks);
}

// Reduces `size` bytes at each `input_of(rank)` with a whole block, and calls
// `store(offset, result)` for each vector. That may overwrite an input.
template <typename Gpu, typename T, typename Inputs, typename Store>
COTERIE_DEVICE void ReduceEachVector(Reduction reduction, int num_ranks,
                                     const Inputs& input_of, uint32_t size,
                                     const Store& store) {
  ForEachVector<Gpu>(size, [&](uint32_t at) {
    const auto fetch = [&](int first, Fetched& fetched) {
      COTERIE_UNROLL
      for (int i = 0; i < kRanksPerFetch; ++i) {
        if (first + i < num_ranks)
          fetched[i] = LoadVector(input_of(first + i) + at, size - at);
      }
    };
    store(at, ReduceVector<T>(reduction, num_ranks, fetch));
  });
}

// The same, into `to`, and into `also_to` unless that is null.
template <typename Gpu, typename T, typename Inputs>
COTERIE_DEVICE void ReduceRange(Reduction reduction, int num_ranks,
                                const Inputs& input_of, uint32_t size,
                                std::byte* to, std::byte* also_to = nullptr) {
  ReduceEachVector<Gpu, T>(reduction, num_ranks, input_of, size,
                           [&](uint32_t at, Vector result) {
                             StoreVector(to + at, size - at, result);
                             if (also_to != nullptr)
                               StoreVector(also_to + at, size - at, result);
                           });
}

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_KERNELS_REDUCTION_H_
