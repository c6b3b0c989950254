// The communicator of every CPU transport.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_COMMUNICATOR_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_COMMUNICATOR_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "runtime/backend/backend.h"
#include "runtime/backend/communicator.h"
#include "runtime/backends/common/kernel_watch.h"
#include "runtime/backends/cpu/common/cpu_stream.h"
#include "runtime/backends/cpu/common/launch_order.h"
#include "runtime/backends/cpu/common/progress_engine.h"
#include "runtime/backends/cpu/common/transport.h"

namespace coterie::cpu {

// Runs each batch on its stream, or on the caller's thread if there is no
// stream. A Transport moves the data.
class CpuCommunicator final
    : public Communicator,
      public BatchRunner,
      public std::enable_shared_from_this<CpuCommunicator> {
 public:
  // `memory` creates the device communicators of users' own kernels. `watch`
  // reports when a barrier in such a kernel has failed.
  CpuCommunicator(const CliqueSetup& setup, int rank,
                  std::unique_ptr<Transport> transport,
                  std::shared_ptr<ProgressEngine> tagged,
                  std::shared_ptr<const KernelWatch> watch,
                  std::unique_ptr<MemoryRegistrar> memory);
  ~CpuCommunicator() override { tagged_->Close(); }

  MemoryRegistrar& memory() override { return *memory_; }
  Reclaimer& reclaimer() override { return order_; }
  TaggedTransfers* tagged_transfers() override { return tagged_.get(); }
  absl::Status CheckTarget(const LaunchTarget& target) const override;
  absl::Status Launch(const Batch& batch, const LaunchTarget& target,
                      std::shared_ptr<Event>* event,
                      absl::FunctionRef<void()> on_accepted) override;
  Route ExplainRoute(const CallDescription& call) const override {
    return transport_->ExplainRoute(call.ToCollective(num_ranks_));
  }
  void LeaveAtExit() override { transport_->LeaveAtExit(); }
  void Poll() override;
  const char* last_algorithm() const override { return last_algorithm_; }

 private:
  absl::Status Run(const Batch& batch, uint64_t turn) override;
  absl::Status RunInTurn(const Batch& batch, uint64_t turn, bool is_on_stream);
  void RunCopies(const Batch& batch) const;

  LaunchOrder order_;
  const int rank_;
  const int num_ranks_;
  const std::shared_ptr<FaultHandler> faults_;
  const WaitCallback on_wait_;
  const std::shared_ptr<const ThunkNames> thunk_names_;
  const std::unique_ptr<Transport> transport_;
  const std::shared_ptr<ProgressEngine> tagged_;
  const std::shared_ptr<const KernelWatch> watch_;
  const std::unique_ptr<MemoryRegistrar> memory_;
  // The latest launch, if it was on a stream. Only Launch uses it.
  CpuStream::Ticket last_queued_;
  std::atomic<const char*> last_algorithm_ = "";
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_COMMUNICATOR_H_
