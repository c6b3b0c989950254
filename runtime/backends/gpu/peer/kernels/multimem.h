// The NVLS (NVLink SHARP) kernels. They work like the kernels of direct.h, but
// the NVSwitch adds and broadcasts, through multicast addresses. The symmetric
// ranges must be aligned to a Vector, and listed for every rank in rank order.
// The kernels use the same public functions as a user's kernel does
// (coterie/kernel/multimem.h), which loop over the ranks if there is no
// multicast address.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_MULTIMEM_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_MULTIMEM_H_

#include <cstdint>
#include <type_traits>

#include "coterie/kernel/multimem.h"
#include "runtime/backends/gpu/peer/kernels/direct.h"
#include "runtime/base/ranges.h"

namespace coterie::peer {

COTERIE_DEVICE kernel::Multimem MultimemOf(const DirectParams& params,
                                           std::byte* multicast,
                                           std::byte* const* ranges) {
  return {multicast, reinterpret_cast<void* const*>(ranges),
          params.context.geometry.num_ranks};
}

// Calls `store(at, load(at))` for the whole vectors of a chunk, with a few
// loads in flight. Returns the number of bytes covered.
template <typename Gpu, typename Load, typename Store>
COTERIE_DEVICE uint32_t PassVectors(uint64_t start, uint32_t size,
                                    const Load& load, const Store& store) {
  constexpr uint32_t kDepth = 4;
  const uint32_t whole = RoundDown(size, kVectorSize);
  const uint32_t stride = Gpu::NumThreads() * kVectorSize;
  COTERIE_NO_UNROLL
  for (uint32_t first = Gpu::Thread() * kVectorSize; first < whole;
       first += kDepth * stride) {
    Vector values[kDepth] = {};
    COTERIE_UNROLL
    for (uint32_t i = 0, at = first; i < kDepth; ++i, at += stride) {
      if (at < whole) values[i] = load(start + at);
    }
    COTERIE_UNROLL
    for (uint32_t i = 0, at = first; i < kDepth; ++i, at += stride) {
      if (at < whole) store(start + at, values[i]);
    }
  }
  return whole;
}

// Runs `work(start, size)` on each of this channel's chunks. The driver unbinds
// a dead rank's memory, and a multimem access may then fault. So the call opens
// with a barrier, which keeps it from starting on a dead rank's ready flag.
//
// PTX orders two accesses through different aliases if an alias fence lies
// anywhere on the path of synchronization between them. All accesses by other
// calls come before the ready flags or after the final barrier, and the chunks
// do not overlap. So one fence on each side of all the chunks is enough.
template <typename Gpu, typename Work>
COTERIE_DEVICE void RunThroughMulticast(const DirectParams& params,
                                        const kernel::Multimem& multimem,
                                        const Work& work) {
  WithPeersBuffers<Gpu, /*kOpensWithBarrier=*/true>(
      params, Accesses::kWrites, [&](uint32_t index) {
        if (params.size == 0) return;
        Gpu::MultimemFence(multimem);
        ForEachOwnChunk(params, index, work);
        Gpu::MultimemFence(multimem);
      });
}

template <typename Gpu>
COTERIE_DEVICE void StoreOnAll(const kernel::Multimem& to, uint64_t at,
                               Vector value) {
  Gpu::MultimemStore(to, at / kVectorSize,
                     BitCast<kernel::Vector<unsigned>>(value));
}

// Sums all inputs, of f32, f16 or bf16, into every output. Bytes after a
// chunk's last whole Vector are reduced without NVLS.
template <typename Gpu, typename T>
COTERIE_DEVICE void MultimemReduce(const DirectParams& params) {
  using Element = std::conditional_t<
      std::is_same_v<T, F16>, kernel::F16,
      std::conditional_t<std::is_same_v<T, BF16>, kernel::BF16, T>>;
  const auto input = MultimemOf(params, params.multicast_input, params.inputs);
  const auto output =
      MultimemOf(params, params.multicast_output, params.outputs);
  const bool spreads = params.num_outputs > 1;

  RunThroughMulticast<Gpu>(params, input, [&](uint64_t start, uint32_t size) {
    const uint32_t done = PassVectors<Gpu>(
        start, size,
        [&](uint64_t at) {
          return BitCast<Vector>(
              Gpu::template MultimemLoadSum<Element>(input, at / kVectorSize));
        },
        [&](uint64_t at, Vector sum) {
          if (spreads) return StoreOnAll<Gpu>(output, at, sum);
          cuda::StoreVector(params.outputs[0] + at, kVectorSize, sum);
        });
    ReduceChunk<Gpu, T>(params, start + done, size - done);
  });
}

// Copies the first input to every output.
template <typename Gpu>
COTERIE_DEVICE void MultimemSpread(const DirectParams& params) {
  const auto output =
      MultimemOf(params, params.multicast_output, params.outputs);
  RunThroughMulticast<Gpu>(params, output, [&](uint64_t start, uint32_t size) {
    const uint32_t done = PassVectors<Gpu>(
        start, size,
        [&](uint64_t at) {
          return cuda::LoadVector(params.inputs[0] + at, kVectorSize);
        },
        [&](uint64_t at, Vector value) { StoreOnAll<Gpu>(output, at, value); });
    SpreadChunk<Gpu>(params, start + done, size - done);
  });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_MULTIMEM_H_
