#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_MULTIMEM_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_MULTIMEM_H_

#include <cstdint>
#include <type_traits>

#include "coterie/kernel/multimem.h"
#include "runtime/backends/peer/kernels/direct.h"

namespace coterie::peer {

// The sum of f32, f16 or bf16 in symmetric buffers that are aligned to a
// Vector. Each rank has the switch add up its piece, and has it send the result
// to all. It makes the same calls as a user's kernel, so without multicast it
// runs on their fan-out.
template <typename Gpu, typename T>
COTERIE_DEVICE void MultimemAllReduce(const Params& params) {
  using Element = std::conditional_t<
      std::is_same_v<T, F16>, kernel::F16,
      std::conditional_t<std::is_same_v<T, BF16>, kernel::BF16, T>>;
  const int num_ranks = params.geometry.num_ranks;
  const kernel::Multimem send(params.multicast_send,
                              reinterpret_cast<void* const*>(params.sends),
                              num_ranks);
  const kernel::Multimem recv(params.multicast_recv,
                              reinterpret_cast<void* const*>(params.recvs),
                              num_ranks);

  RunDirectly<Gpu>(
      params, true, [&](const Lane<Gpu>& lane, uint64_t start, uint32_t size) {
        const uint32_t whole = RoundDown(size, kVectorSize);
        kernel::MultimemFence(send);
        cuda::ForEachVector<Gpu>(whole, [&](uint32_t at) {
          const uint64_t index = (start + at) / kVectorSize;
          kernel::MultimemStore(recv, index,
                                kernel::MultimemLoadSum<Element>(send, index));
        });
        kernel::MultimemFence(recv);
        ReduceDirectly<Gpu, T>(lane, start + whole, size - whole);
      });
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_MULTIMEM_H_
