// Moves data between CPU ranks that are on several machines.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_TRANSPORT_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_TRANSPORT_H_

#include "runtime/backends/cpu/common/chunked_norm.h"
#include "runtime/backends/cpu/common/transport.h"
#include "runtime/backends/cpu/net/net_algorithm.h"
#include "runtime/options/options.h"

namespace coterie::cpu::net {

// One rank's transport. The base class states the rules for its callers. The
// rank leaves the network when its transport is destroyed.
class NetTransport final : public Transport {
 public:
  NetTransport(Endpoint endpoint, const Topology& topology,
               const Options& options);
  ~NetTransport() override { LeaveAtExit(); }

  const char* ChooseAlgorithms(const Batch& batch) const override;
  Route ExplainRoute(const Collective& call) const override;
  absl::Status Run(const Batch& batch) override;
  void LeaveAtExit() override {
    protocols_.messenger.endpoint().monitor->Leave();
  }

 private:
  Protocols protocols_;
  const AlgorithmTable table_;
  ChunkedNorm norm_;
  const Subscription wake_on_cancel_;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_NET_TRANSPORT_H_
