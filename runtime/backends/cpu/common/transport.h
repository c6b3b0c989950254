// The interface that a transport between CPU ranks implements.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_TRANSPORT_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_TRANSPORT_H_

#include "absl/status/status.h"
#include "runtime/collective/batch.h"
#include "runtime/tuning/route.h"

namespace coterie::cpu {

// One rank's way of moving data. CpuCommunicator adds what all transports have
// in common: streams, the order of launches, local copies, events and poison.
class Transport {
 public:
  virtual ~Transport() = default;

  // Chooses each collective's algorithm, and records it in the call for Run.
  // Returns the name of the algorithm that will run last. It may be called
  // while another thread is in Run.
  virtual const char* ChooseAlgorithms(const Batch& batch) const = 0;

  // Works as Communicator::ExplainRoute does.
  virtual Route ExplainRoute(const Collective& call) const = 0;

  // Runs the collectives and then the transfers of `batch`, and returns when
  // this rank's part is done. Every wait ends after `batch.timeout`, or when
  // the clique's token is cancelled. An error fails the clique. One thread at a
  // time may call it.
  virtual absl::Status Run(const Batch& batch) = 0;

  // Works as Communicator::LeaveAtExit does.
  virtual void LeaveAtExit() {}
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_TRANSPORT_H_
