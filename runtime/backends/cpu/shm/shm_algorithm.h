// The class of the host backend's algorithms. Each file in algorithms/ defines
// one, and algorithms/meson.build lists the files.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_ALGORITHM_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_ALGORITHM_H_

#include "absl/status/status.h"
#include "runtime/backends/cpu/shm/rounds.h"
#include "runtime/backends/cpu/shm/transfers.h"
#include "runtime/collective/collective_view.h"
#include "runtime/tuning/algorithm.h"

namespace coterie::cpu::shm {

// The two ways in which a rank exchanges data. Their waits carry the deadline,
// so an algorithm must wait through nothing else.
struct Protocols {
  Rounds& rounds;
  Transfers& transfers;
};

// An algorithm must run at least one round, which compares the ranks'
// signatures. It must reduce in rank order with Writer::Reduce.
class ShmAlgorithm final : public Algorithm {
 public:
  static constexpr char kBackend[] = "host";

  using RunFunction = absl::Status (*)(Protocols protocols,
                                       const CollectiveView& view);

  ShmAlgorithm(const AlgorithmDescriptor& descriptor, RunFunction run) noexcept
      : Algorithm(kBackend, Device::kCpu, descriptor), run_(run) {}

  // `algorithm` must belong to this backend.
  static const ShmAlgorithm& From(const Algorithm& algorithm) {
    return static_cast<const ShmAlgorithm&>(algorithm);
  }

  // Every rank must call this. It returns when this rank's part is done.
  absl::Status Run(Protocols protocols, const CollectiveView& view) const {
    protocols.rounds.Begin(view.signature());
    return RunPart(protocols, view);
  }

  // Runs `view` as a part of the call that the rounds have already begun.
  absl::Status RunPart(Protocols protocols, const CollectiveView& view) const {
    // An empty call has one round, only to compare the signatures.
    if (view.longest() == 0 && !IsPairwise(view.operation()))
      return protocols.rounds.Exchange();
    return run_(protocols, view);
  }

 private:
  RunFunction run_;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_SHM_ALGORITHM_H_
