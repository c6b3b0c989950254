// Tracks whether a clique is in use, so that an idle clique is seldom polled.
#ifndef COTERIE_RUNTIME_CLIQUE_ACTIVITY_H_
#define COTERIE_RUNTIME_CLIQUE_ACTIVITY_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "runtime/base/deadline.h"
#include "runtime/base/unshared_vector.h"

namespace coterie {

// A clique's calls tell its Activity of themselves, and the Monitor asks the
// Activity how closely to watch the clique. Thread-safe.
//
// Every launch reads it, so it is aligned to share no cache line with anything
// that is written often.
class alignas(kUnsharedAlignment) Activity {
 public:
  // From the busiest to the quietest.
  enum class Level : uint8_t {
    // The clique has work, or has lately had a call or a failure.
    kBusy,
    // It has no work, but a graph's replay or a user's own kernel can start
    // some without a call to the plugin.
    kStandby,
    // It can have no work until the next call.
    kIdle,
  };

  // Makes the clique busy for at least half a second. It takes no lock, and in
  // a clique that is in constant use it costs one load.
  void NoteUse() {
    if (!was_used_.load(std::memory_order_relaxed)) [[unlikely]]
      NoteFirstUse();
  }

  Level level() const { return was_used_ ? Level::kBusy : level_.load(); }

  // `wake` runs inside NoteUse whenever the level may have risen. Set it before
  // the first Review.
  void set_wake(std::function<void()> wake) { wake_ = std::move(wake); }

  // Asks `inspect` for the level, if the clique has not been used for half a
  // second. Call it periodically, from one thread at a time.
  void Review(absl::FunctionRef<Level()> inspect) {
    if (level() == Level::kIdle || !next_review_.HasPassed()) return;
    next_review_ = Deadline(kReviewPeriod);
    if (was_used_) {
      // In this order, level() is kBusy throughout.
      level_ = Level::kBusy;
      was_used_ = false;
    } else {
      level_ = inspect();
    }
  }

 private:
  static constexpr Duration kReviewPeriod = std::chrono::milliseconds(500);

  [[gnu::cold]] void NoteFirstUse() {
    if (!was_used_.exchange(true)) wake_();
  }

  std::atomic<bool> was_used_ = true;  // Since the last review.
  std::atomic<Level> level_ = Level::kBusy;
  Deadline next_review_{kReviewPeriod};
  std::function<void()> wake_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_ACTIVITY_H_
