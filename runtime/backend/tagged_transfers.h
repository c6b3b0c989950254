// The part of a communicator that sends and receives messages with tags.
#ifndef COTERIE_RUNTIME_BACKEND_TAGGED_TRANSFERS_H_
#define COTERIE_RUNTIME_BACKEND_TAGGED_TRANSFERS_H_

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "runtime/backend/event.h"
#include "runtime/base/deadline.h"
#include "runtime/collective/batch.h"

namespace coterie {

// The peer of a receive that takes a message from any rank.
inline constexpr int kAnySource = -1;

// One rank's counterpart of MPI_Isend and MPI_Irecv. coterie.h has the rules.
// The rank's Communicator owns it. Thread-safe, and no method waits for another
// rank.
class TaggedTransfers {
 public:
  virtual ~TaggedTransfers() = default;

  // Starts a transfer whose arguments have been validated, and sets `event`.
  virtual absl::Status Start(const Transfer& transfer, int64_t tag,
                             Duration timeout,
                             std::shared_ptr<Event>& event) = 0;

  // Moves what can move now, or ends the transfers if the clique has failed.
  // Returns whether all of them have ended.
  virtual bool Poll() = 0;

  // Called when the clique's last handle is gone. Ends the receives, and starts
  // the deadlines of the sends, which go on.
  virtual void Abandon() = 0;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BACKEND_TAGGED_TRANSFERS_H_
