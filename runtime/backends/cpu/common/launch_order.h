// Runs one CPU communicator's launches in order, whatever their streams.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_LAUNCH_ORDER_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_LAUNCH_ORDER_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "runtime/backend/reclaimer.h"
#include "runtime/backends/common/deferred_release.h"
#include "runtime/backends/cpu/common/doorbell.h"

namespace coterie::cpu {

// Each launch takes a number, its turn, and runs once all launches with earlier
// turns have ended. The count of ended launches also tells when a retired
// resource can be freed.
class LaunchOrder final : public Reclaimer {
 public:
  // Only the launching thread may call these two. A launch must take its turn
  // only once it is certain to run, or later launches would wait forever.
  uint64_t next_turn() const {
    return num_launched_.load(std::memory_order_relaxed);
  }
  void TakeTurn() {
    num_launched_.store(next_turn() + 1, std::memory_order_release);
  }

  // Waits until the earlier launches have ended. Even a cancelled launch must
  // wait, because they may still be using their buffers. The wait needs no
  // limit, since those launches end at their deadlines or when the clique
  // fails. It calls `before_sleep` as Doorbell::Await does.
  template <typename Hook>
  void AwaitTurn(uint64_t turn, Hook before_sleep) {
    const auto has_come = [&] { return num_finished_ >= turn; };
    if (!has_come()) bell_.Await(has_come, {.timeout = kForever}, before_sleep);
  }
  // Only the launch whose turn it is may call this. Its release store pairs
  // with the loads of `num_finished_` in the other methods.
  void EndTurn(uint64_t turn) {
    num_finished_.store(turn + 1, std::memory_order_release);
  }
  // Call this after EndTurn, if a later launch may have been made.
  void WakeLaterLaunches() { bell_.Ring(); }

  bool HaveLaunchesEnded() const override {
    return num_finished_ == num_launched_;
  }
  bool IsIdle() const override { return HaveLaunchesEnded(); }
  void Retire(Resource resource) override {
    retired_.Add(std::move(resource), num_launched_);
  }
  void Sweep() override {
    retired_.Sweep([&](uint64_t count) { return num_finished_ >= count; });
  }

 private:
  Doorbell bell_;
  std::atomic<uint64_t> num_launched_ = 0;
  std::atomic<uint64_t> num_finished_ = 0;
  DeferredRelease retired_;
};

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_LAUNCH_ORDER_H_
