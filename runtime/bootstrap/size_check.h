// Detects ranks that disagree about the size of their clique.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_SIZE_CHECK_H_
#define COTERIE_RUNTIME_BOOTSTRAP_SIZE_CHECK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "runtime/bootstrap/rendezvous.h"
#include "runtime/bootstrap/store.h"

namespace coterie {

// The size is part of a clique's key, so members that disagree about it use
// different rendezvous and would wait for each other until the deadline.
//
// Cliques of different sizes may legitimately form at the same time, so only a
// deadlock is an error: rank 0 waits for some rank, while that rank waits for
// rank 0 in a clique of another size. Rank 0 announces its size, the other rank
// objects, and rank 0 confirms. The exchange proves that both are waiting now.
//
// For one thread. `config` must outlive the object.
class SizeCheck {
 public:
  // `family` is equal for keys that differ only in their size. `config.store`
  // must be the client's whole store, not a namespace of it.
  SizeCheck(const BootstrapConfig& config, std::string family);

  // Takes the next step of the exchange, without waiting. On a deadlock,
  // returns a FailedPrecondition that shows both sizes.
  absl::Status Poll(HasArrived has_arrived);

 private:
  absl::Status PollAsLeader(HasArrived has_arrived);
  absl::Status PollAsFollower(HasArrived has_arrived);
  std::string KeyOf(int64_t announcement, const char* kind) const;

  const BootstrapConfig& config_;
  const std::string family_;
  const Deadline deadline_{config_.timeout.get()};  // Of the rendezvous.
  std::shared_ptr<Store> store_;  // Null until the first poll.
  // The number of the announcement that a leader has made, or that a follower
  // will read next.
  int64_t number_ = 0;
  bool has_announced_ = false;
  // The size in the previous announcement, if this follower objected to it.
  std::optional<int> disputed_size_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_SIZE_CHECK_H_
