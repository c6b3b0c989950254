// Moves data between the CPU ranks of one machine, through shared memory.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_TRANSPORT_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_TRANSPORT_H_

#include "runtime/backends/cpu/common/chunked_norm.h"
#include "runtime/backends/cpu/common/transport.h"
#include "runtime/backends/cpu/shm/rounds.h"
#include "runtime/backends/cpu/shm/segment.h"
#include "runtime/backends/cpu/shm/shm_algorithm.h"
#include "runtime/backends/cpu/shm/transfers.h"
#include "runtime/base/subscription.h"
#include "runtime/options/options.h"

namespace coterie::cpu::shm {

// One rank's transport. The base class states the rules for its callers.
// It is aligned so that it shares no cache line with what other ranks read.
class alignas(128) ShmTransport final : public Transport {
 public:
  ShmTransport(Endpoint endpoint, const Options& options,
               bool crosses_processes);

  // Chooses the algorithm of each collective and records it in the call, so it
  // must come before Run.
  const char* ChooseAlgorithms(const Batch& batch) const override;
  Route ExplainRoute(const Collective& call) const override;
  absl::Status Run(const Batch& batch) override;

 private:
  // Returns the predicate for AlgorithmTable.
  auto IsUsable() const {
    return [this](const Algorithm& algorithm) {
      return !(algorithm.needs_one_process && crosses_processes_);
    };
  }

  // A call that Normalizes gets the algorithm of its chunks' all-reduces.
  const Algorithm& Choose(const Collective& call) const;
  absl::Status RunWithNorm(const ShmAlgorithm& algorithm,
                           const CollectiveView& view);

  Endpoint endpoint_;  // Run gives it the timeout of each batch.
  const AlgorithmTable table_;
  const bool crosses_processes_;
  Rounds rounds_;
  Transfers transfers_{endpoint_};
  ChunkedNorm norm_;
  const Subscription wake_on_cancel_;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_TRANSPORT_H_
