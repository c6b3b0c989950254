// Runs an all-reduce with RMSNorm on any CPU transport's ordinary all-reduce.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CHUNKED_NORM_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CHUNKED_NORM_H_

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runtime/collective/collective_view.h"
#include "runtime/tuning/route.h"

namespace coterie::cpu {

// Cuts the call into chunks of whole rows. It sums each chunk over the ranks,
// and normalizes the chunk while the sums are still in the cache. One thread at
// a time may use it.
class ChunkedNorm {
 public:
  using AllReduce = absl::FunctionRef<absl::Status(const CollectiveView&)>;

  // Returns the all-reduce of the call's first chunk, without its buffers. No
  // later chunk is larger, so an algorithm that can run it can run them all.
  static Collective FirstChunkOf(const Collective& call);
  // Returns what a transport chooses an algorithm for: FirstChunkOf a call that
  // Normalizes, and any other call as it is.
  static Collective FirstPartOf(const Collective& call) {
    return Normalizes(call.signature.operation) ? FirstChunkOf(call) : call;
  }
  // Turns the route of FirstPartOf(call) into the route of `call`.
  static Route Explain(const Collective& call, Route route);

  // Every rank must call this. `all_reduce` must sum in rank order.
  absl::Status Run(const CollectiveView& view, AllReduce all_reduce);

 private:
  std::vector<std::byte> sums_;  // Empty until the first call.
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CHUNKED_NORM_H_
