// Sends and receives in a clique that spans machines.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_TRANSFERS_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_TRANSFERS_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/net/messenger.h"

namespace coterie::cpu::net {

// Moves many transfers at once, a piece at a time. Each piece carries its
// transfer's signature. One thread at a time may use it.
class Transfers {
 public:
  explicit Transfers(Messenger& messenger)
      : messenger_(messenger), queues_(2 * messenger.layout().num_ranks()) {}

  // Transfers with the same peer and direction keep their order. A send is
  // complete once the Messenger has its data.
  absl::Status Run(absl::Span<const Transfer> transfers, Channel channel);

 private:
  // The transfers of one peer and direction, within a Run.
  struct Queue {
    const Transfer* current = nullptr;
    size_t num_bytes_moved = 0;
  };

  Queue& QueueOf(int peer, bool is_send) { return queues_[2 * peer + is_send]; }
  ByteSpan NextPiece(const Queue& queue) const;

  // These return whether anything has moved.
  bool Advance(const Writer& writer);
  bool TrySend(Queue& queue);
  // Sets `mismatch_` instead, unless the message is the next piece of `queue`.
  void Take(Queue& queue, const Message& message, const Writer& writer);
  void NoteMoved(Queue& queue, size_t size);

  Messenger& messenger_;
  std::vector<Queue> queues_;
  // The rest describe the current Run.
  Channel channel_ = {};
  const Transfer* first_ = nullptr;
  std::vector<const Transfer*> successors_;  // Of each transfer, in its queue.
  std::vector<Queue*> busy_;
  absl::Status mismatch_;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_TRANSFERS_H_
