#ifndef COTERIE_RUNTIME_BOOTSTRAP_BULLETIN_BOARD_H_
#define COTERIE_RUNTIME_BOOTSTRAP_BULLETIN_BOARD_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/bootstrap/meeting.h"
#include "runtime/bootstrap/shared_memory.h"

namespace coterie {

// Shared memory in which the ranks of a clique on one machine, whatever their
// backend, post the clique's first failure and their own progress. Thread-safe,
// and never waits.
class BulletinBoard {
 public:
  // Collective.
  static absl::StatusOr<std::shared_ptr<BulletinBoard>> Create(
      Meeting& meeting);

  // Does nothing if a failure has been posted before.
  void PostFailure(const absl::Status& failure);

  bool has_failure() const {
    return notice_->state.load(std::memory_order_acquire) == kPosted;
  }
  // Only if there is one.
  absl::Status failure() const;

  // How many collectives `rank` has launched. Only that rank posts it.
  void PostProgress(int rank, uint64_t num_collectives) {
    progress_[rank].num_collectives.store(num_collectives,
                                          std::memory_order_relaxed);
  }

  // The ranks that have launched the fewest collectives, unless that is all.
  std::vector<int> Laggards() const;

 private:
  enum State : uint32_t { kBlank, kBeingWritten, kPosted };

  struct alignas(128) Notice {
    std::atomic<State> state;
    int32_t code;
    uint32_t num_ranks_at_fault;
    int32_t ranks_at_fault[256];
    char message[8192];
  };

  // A pair of cache lines each, since processors fetch lines in pairs.
  struct alignas(128) Progress {
    std::atomic<uint64_t> num_collectives;
  };

  BulletinBoard(SharedMapping memory, int num_ranks);

  SharedMapping memory_;
  int num_ranks_;
  Notice* notice_;
  Progress* progress_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_BULLETIN_BOARD_H_
