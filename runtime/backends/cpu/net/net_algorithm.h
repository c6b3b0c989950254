// The class of the algorithms across machines. Each file in algorithms/ defines
// one, and algorithms/meson.build lists the files.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_ALGORITHM_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_ALGORITHM_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "runtime/backends/cpu/net/exchange.h"
#include "runtime/backends/cpu/net/messenger.h"
#include "runtime/backends/cpu/net/transfers.h"
#include "runtime/collective/collective_view.h"
#include "runtime/tuning/algorithm.h"

namespace coterie::cpu::net {

// What one rank's algorithms work with. The waits of the first three carry the
// deadline, so an algorithm must wait through nothing else.
struct Protocols {
  explicit Protocols(Endpoint endpoint) : messenger(std::move(endpoint)) {}

  Messenger messenger;
  Exchange exchange{messenger};
  Transfers transfers{messenger};
  // Kept from call to call, so that a warm launch allocates nothing.
  std::vector<std::byte> scratch;
  std::vector<Transfer> transfer_list;
  std::vector<const std::byte*> input_list;
};

// An algorithm must begin with a round of Exchange, which compares the ranks'
// signatures. It must reduce in rank order.
class NetAlgorithm final : public Algorithm {
 public:
  static constexpr char kBackend[] = "network";

  using RunFunction = absl::Status (*)(Protocols& protocols,
                                       const CollectiveView& view);

  NetAlgorithm(const AlgorithmDescriptor& descriptor, RunFunction run) noexcept
      : Algorithm(kBackend, Device::kCpu, descriptor), run_(run) {}

  // Runs the algorithm that was chosen for `call` on `part`, which is that call
  // or a chunk of it. Every rank must call this.
  static absl::Status RunChosen(const Collective& call, Protocols& protocols,
                                const CollectiveView& part) {
    return static_cast<const NetAlgorithm&>(ChosenFor(call))
        .run_(protocols, part);
  }

 private:
  RunFunction run_;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_ALGORITHM_H_
