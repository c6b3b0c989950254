// Launches batches on CPUs.
#include "runtime/backends/cpu/common/cpu_communicator.h"

#include <utility>

#include "runtime/backends/cpu/common/cpu_queue.h"
#include "runtime/backends/cpu/common/interrupt.h"
#include "runtime/backends/cpu/common/poison.h"
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/base/profile_range.h"
#include "runtime/collective/profile_name.h"

namespace coterie::cpu {

CpuCommunicator::CpuCommunicator(const CliqueSetup& setup, int rank,
                                 std::unique_ptr<Transport> transport,
                                 std::shared_ptr<ProgressEngine> tagged,
                                 std::shared_ptr<const KernelWatch> watch,
                                 std::unique_ptr<MemoryRegistrar> memory)
    : rank_(rank),
      num_ranks_(setup.bootstrap.num_ranks()),
      faults_(setup.faults),
      on_wait_(setup.on_wait),
      thunk_names_(setup.thunk_names),
      transport_(std::move(transport)),
      tagged_(std::move(tagged)),
      watch_(std::move(watch)),
      memory_(std::move(memory)) {}

absl::Status CpuCommunicator::CheckTarget(const LaunchTarget& target) const {
  return cpu::CheckTarget(target);
}

absl::Status CpuCommunicator::Launch(const Batch& batch,
                                     const LaunchTarget& target,
                                     std::shared_ptr<Event>* event,
                                     absl::FunctionRef<void()> on_accepted) {
  auto done = event != nullptr && target.stream == nullptr
                  ? std::make_shared<SettableEvent>()
                  : nullptr;
  on_accepted();
  last_algorithm_.store(transport_->ChooseAlgorithms(batch),
                        std::memory_order_relaxed);
  const uint64_t turn = order_.next_turn();
  if (target.stream != nullptr) {
    last_queued_ = static_cast<CpuStream*>(target.stream)
                       ->Enqueue(shared_from_this(), batch, turn, event);
    order_.TakeTurn();
    return absl::OkStatus();
  }
  order_.TakeTurn();
  // This call must follow the queued launches, and running them here is faster
  // than waiting for the stream's thread.
  if (last_queued_.queue != nullptr &&
      !std::exchange(last_queued_, {}).RunTasks())
    FailForInterrupt(*faults_, rank_);
  absl::Status status = RunInTurn(batch, turn, /*is_on_stream=*/false);
  if (done != nullptr) {
    done->Set(status);
    *event = std::move(done);
  }
  return status;
}

// Looks only for failures of users' own kernels. A batch needs no polling,
// because the thread that runs it fails the clique by itself.
void CpuCommunicator::Poll() {
  if (watch_->has_failure()) [[unlikely]]
    faults_->Fail(watch_->FindFailure());
}

// The launch's own range has covered only the queueing of this batch.
absl::Status CpuCommunicator::Run(const Batch& batch, uint64_t turn) {
  const ProfileRange range([&] { return ProfileName(batch) + " (on stream)"; });
  return RunInTurn(batch, turn, /*is_on_stream=*/true);
}

absl::Status CpuCommunicator::RunInTurn(const Batch& batch, uint64_t turn,
                                        bool is_on_stream) {
  order_.AwaitTurn(turn, [&] {
    if (on_wait_.Interrupts()) FailForInterrupt(*faults_, rank_);
  });
  absl::Status status = faults_->Check();
  if (status.ok()) status = transport_->Run(batch);
  if (status.ok()) {
    if (!batch.copies.empty()) RunCopies(batch);
  } else {
    status =
        faults_->FailAndWait(thunk_names_->Annotate(status, batch.thunk.tag));
    // Poison the outputs on a stream, because a caller that only synchronizes
    // the stream never sees the status.
    if (is_on_stream) PoisonOutputs(batch, rank_, num_ranks_);
  }
  order_.EndTurn(turn);
  // No launch can be waiting behind a blocking one, so skip the wake-up and its
  // fence.
  if (is_on_stream) order_.WakeLaterLaunches();
  return status;
}

void CpuCommunicator::RunCopies(const Batch& batch) const {
  for (const LocalCopy& copy : batch.copies) {
    if (copy.from == nullptr) {
      RunCopy(copy);
    } else {
      Writer(copy.size * num_ranks_)
          .Copy(copy.to, {const_cast<std::byte*>(copy.from), copy.size});
    }
  }
}

}  // namespace coterie::cpu
