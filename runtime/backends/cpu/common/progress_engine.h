// Keeps a CPU rank's tagged transfers moving, and ends those that cannot.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_PROGRESS_ENGINE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_PROGRESS_ENGINE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/backend/tagged_transfers.h"
#include "runtime/backends/cpu/common/matcher.h"
#include "runtime/backends/cpu/common/wire.h"
#include "runtime/base/subscription.h"
#include "runtime/fault/fault_handler.h"

namespace coterie::cpu {

// Runs a Matcher on whichever thread is at hand. A thread that starts, polls or
// waits for a transfer advances all of the rank's transfers, so a round trip
// needs no switch of threads. A progress thread takes over while the rank makes
// no such call. It starts with the first transfer, and ends after a second with
// none. Thread-safe.
class ProgressEngine final
    : public TaggedTransfers,
      public std::enable_shared_from_this<ProgressEngine> {
 public:
  // `spin_time` is as in WaitLimits.
  ProgressEngine(std::unique_ptr<Wire> wire, int rank, Duration spin_time,
                 std::shared_ptr<FaultHandler> faults);

  absl::Status Start(const Transfer& transfer, int64_t tag, Duration timeout,
                     std::shared_ptr<Event>& event) override;
  bool Poll() override;
  void Abandon() override;

  // Ends the progress thread, without waiting for it. The owner must call this,
  // once no transfer is pending.
  void Close();

 private:
  using Lock = std::unique_lock<std::mutex>;
  class TransferEvent;

  // Advances the transfers until `event` is ready or `timeout` has passed.
  // Returns false if the client interrupts the wait.
  bool Wait(TransferEvent& event, Duration timeout,
            const WaitCallback& on_wait);
  // Lets the deadline of `event` run from now on.
  void StartDeadline(TransferEvent& event);
  void RunProgressThread();

  // Advances the transfers once. It releases the lock, and then sets the events
  // of those that have ended, since their callbacks may call the plugin.
  void Step(Lock lock);
  bool HasNews() const { return has_more_ || wire_->HasNews(); }

  // These need the lock.
  void EndTransfersWithGoneRanks();
  absl::Status FindMissedDeadline();
  std::vector<int> FindAwaitedRanks(const Request& request) const;
  void ShowWaits();

  const std::unique_ptr<Wire> wire_;
  const int rank_;
  const Duration spin_time_;
  const std::shared_ptr<FaultHandler> faults_;
  const Subscription wake_on_cancel_;

  std::mutex mutex_;
  Matcher matcher_{*wire_, rank_};
  Clock::time_point next_check_;  // For gone ranks and missed deadlines.
  int num_waiters_ = 0;
  bool shows_waits_ = false;
  bool has_thread_ = false;
  bool is_closed_ = false;
  std::condition_variable thread_needed_;
  // These are written under the lock, and read by threads that spin.
  std::atomic<uint64_t> num_calls_ = 0;  // Of Start and Wait.
  std::atomic<bool> has_work_ = false;   // Matcher::has_work.
  std::atomic<bool> has_more_ = false;   // The result of Matcher::Advance.
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_PROGRESS_ENGINE_H_
