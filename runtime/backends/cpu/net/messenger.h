// One rank's messages to and from any other rank, and its waits.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_MESSENGER_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_MESSENGER_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/backends/cpu/net/machine_memory.h"
#include "runtime/backends/cpu/net/network.h"
#include "runtime/backends/cpu/net/peer_monitor.h"
#include "runtime/backends/cpu/net/rank_layout.h"

namespace coterie::cpu::net {

// What one rank of a clique that spans machines works with.
struct Endpoint {
  int rank;
  std::shared_ptr<const RankLayout> layout;
  MachineMemory memory;
  std::shared_ptr<Network> network;
  std::shared_ptr<PeerMonitor> monitor;
  std::shared_ptr<FaultHandler> faults;
  WaitLimits limits;
  WaitCallback on_wait;
};

// Sends through a Pipe within the machine, and through the Network beyond it.
// Either way, a sender can be three pieces ahead of its receiver without
// waiting, which the algorithms rely on. One thread at a time may use it.
class Messenger {
 public:
  using Consumer = Network::Consumer;
  // Appends to `ranks` the ranks whose part of a wait is missing.
  using AwaitedLister = absl::FunctionRef<void(std::vector<int>& ranks)>;

  explicit Messenger(Endpoint endpoint);

  const Endpoint& endpoint() const { return endpoint_; }
  int rank() const { return endpoint_.rank; }
  const RankLayout& layout() const { return *endpoint_.layout; }
  bool IsLocal(int peer) const {
    return layout().MachineOf(peer) == layout().MachineOf(rank());
  }
  // These two take a rank of this machine.
  RankBuffers& BuffersOf(int peer) const {
    return endpoint_.memory.buffers(layout().LocalIndexOf(peer));
  }
  void Wake(int peer) const {
    endpoint_.memory.bell(layout().LocalIndexOf(peer)).Ring();
  }

  // The longest message to `peer`, and one that any two ranks can exchange.
  size_t PieceSizeFor(int peer) const;
  size_t common_piece_size() const { return common_piece_size_; }

  void set_timeout(Duration timeout) { endpoint_.limits.timeout = timeout; }
  // These say what the following waits are part of, for their errors.
  void BeginCollective(const Signature& signature) {
    call_ = signature;
    ++num_collectives_;
  }
  void NoteTransfer(const Signature& signature) { call_ = signature; }
  const Signature& call() const { return call_; }
  uint64_t num_collectives() const { return num_collectives_; }

  // The next four methods never wait.

  // Returns where to write a message of `size` bytes, or null if there is no
  // room yet. Commit must follow before the next reservation.
  std::byte* TryReserve(int peer, Channel channel, size_t size);
  void Commit(const Signature& signature);
  // Consumes the next message from `peer`, if it has arrived.
  bool TryReceive(int peer, Channel channel, Consumer consume);
  void Poll(Channel channel, Network::Taker take) const {
    endpoint_.network->Poll(channel, take);
  }

  // Waits until `is_done()`, which must poll the network if it needs that, and
  // is not called again once it has been true. The wait fails at the deadline,
  // when the clique has failed, or when one of the awaited ranks is gone.
  absl::Status Await(absl::FunctionRef<bool()> is_done,
                     AwaitedLister list_awaited);

  // Waits until `has_arrived` is true for each of `ranks` of this machine.
  absl::Status AwaitEach(absl::Span<const int> ranks,
                         absl::FunctionRef<bool(int rank)> has_arrived);

  // The remaining methods wait too. All but the last use Channel::kCollectives.

  absl::StatusOr<std::byte*> Reserve(int peer, size_t size);
  absl::Status ReceiveMessage(int peer, Consumer consume);
  // Sends `data` as one message, or as nothing if it is empty.
  absl::Status Send(int peer, ByteSpan data);
  // Gives `consume` the payload of such a message, which has no alignment.
  absl::Status Receive(int peer, size_t size,
                       absl::FunctionRef<void(const std::byte*)> consume);
  // Waits until the operating system or the network card has all that was sent.
  absl::Status Flush();

 private:
  Pipe& PipeBetween(int from, int to, Channel channel) const;
  // Fills `awaited_`, in ascending order, and returns it.
  const std::vector<int>& FindAwaited(AwaitedLister list_awaited);
  // Whether nothing more will come from `peer`.
  bool IsGone(int peer) const;
  absl::Status LossError(int peer) const;

  Endpoint endpoint_;
  const size_t common_piece_size_;
  Signature call_ = {};
  uint64_t num_collectives_ = 0;
  // Kept from wait to wait, so that a warm launch allocates nothing.
  std::vector<int> awaited_;
  // The reservation: a frame, or else the next record of a pipe.
  Frame* reserved_frame_ = nullptr;
  Pipe* reserved_pipe_ = nullptr;
  int reserved_peer_ = 0;
  size_t reserved_size_ = 0;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_MESSENGER_H_
