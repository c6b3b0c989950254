// Paces the requests of a member that waits for values in the store.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_STORE_POLLER_H_
#define COTERIE_RUNTIME_BOOTSTRAP_STORE_POLLER_H_

#include <string>

#include "runtime/base/deadline.h"
#include "runtime/bootstrap/store.h"

namespace coterie {

// One wait, which may be for several keys in turn. It blocks in the store if
// the store can wait. Otherwise it polls, at first quickly, and with pauses
// that grow with the time waited. Either way, a long wait makes one request
// that finds nothing in each Store::RequestPeriod. For one thread.
class StorePoller {
 public:
  // `num_waiters` is the number of members that wait in the same way. The more
  // there are, the less often each asks, so that together they leave the store
  // free for the member that they wait for.
  explicit StorePoller(int num_waiters);

  // Leaves out the first poll, for a value that cannot be there yet.
  void SkipFirstPoll() { skips_first_poll_ = true; }

  // Makes at most one request. Returns the value of `key`, or else no value
  // after a wait that is short enough for the caller to notice a cancellation.
  // Once `deadline` has passed, it asks at once and does not wait.
  Store::Lookup Poll(Store& store, const std::string& key,
                     const Deadline& deadline);
  // Whether the latest Poll made a request.
  bool has_asked() const { return has_asked_; }

 private:
  Duration NextPause() const;

  const Duration shortest_pause_;
  const Duration period_;
  const Clock::time_point start_ = Clock::now();
  Deadline next_request_{Duration::zero()};
  bool skips_first_poll_ = false;
  bool has_asked_ = true;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_STORE_POLLER_H_
