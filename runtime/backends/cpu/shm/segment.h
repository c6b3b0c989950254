// The layout of the memory that the ranks of a host clique share. All of it is
// valid when zeroed. Except for the doorbells and the mailboxes, every word has
// one writer at a time.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_SEGMENT_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_SEGMENT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/backends/cpu/common/cache_line.h"
#include "runtime/backends/cpu/common/doorbell.h"
#include "runtime/backends/cpu/common/interrupt.h"
#include "runtime/backends/cpu/common/wire.h"
#include "runtime/base/wait_callback.h"
#include "runtime/bootstrap/shared_memory.h"
#include "runtime/collective/signature.h"
#include "runtime/fault/fault_handler.h"

namespace coterie::cpu::shm {

inline constexpr int kMaxRanks = 64;

// Holds one message, or only its header if the payload is long. A tiny payload
// shares the stamp's cache line, so that a reader gets the stamp, the signature
// and the data in a single cache miss.
struct alignas(128) Cell {
  static constexpr size_t kCapacity = 256;

  // Where a payload of `size` bytes is stored. It must fit in the cell.
  std::byte* payload(size_t size) { return size <= sizeof tiny ? tiny : body; }

  // A reader calls this while it polls the stamp, so that the cache misses of a
  // short payload overlap the stamp's miss.
  void PrefetchPayload(size_t size) const {
    if (size <= sizeof tiny || size > kCapacity) return;
    for (size_t at = 0; at < size; at += kCacheLine)
      __builtin_prefetch(body + at);
  }

  // A writer calls this well before it stores a message of `size` bytes here.
  void PrefetchForWriting(size_t size) const {
    PrefetchForWrite(this);
    if (size <= sizeof tiny || size > kCapacity) return;
    for (size_t at = 0; at < size; at += kCacheLine)
      PrefetchForWrite(body + at);
  }

  // The number of the message that the cell holds. Its release store publishes
  // the rest of the message, and pairs with the readers' acquire loads. It has
  // 64 bits, so it never wraps.
  std::atomic<uint64_t> stamp;
  Signature signature;
  // In a FIFO, the number of the staging buffer that holds a long payload.
  uint8_t staging_buffer;
  alignas(16) std::byte tiny[16];
  alignas(kCacheLine) std::byte body[kCapacity];
};

// What a rank publishes to all other ranks in its rounds. Rounds describes the
// protocol.
struct RoundBuffers {
  static constexpr uint64_t kNumCells = 32;
  static constexpr uint64_t kNumEagerSlots = 8;
  // A slot is small enough that its data stays in the second-level cache.
  using Slot = std::byte[size_t{128} << 10];
  using EagerSlot = std::byte[size_t{32} << 10];

  // The latest round that the rank has left without waiting for the others.
  alignas(128) std::atomic<uint64_t> last_run_ahead;
  Cell cells[kNumCells];  // A ring, with a cell for each round.
  // These hold the payloads that are too long for a cell.
  Slot slots[2];
  EagerSlot eager_slots[kNumEagerSlots];
};

// The queue of messages from one rank to another. A cell holds a short payload
// itself. For a long payload it names a staging buffer.
struct Fifo {
  static constexpr uint64_t kNumCells = 16;
  // A long payload is sent only while fewer cells than this are in use. The
  // cell's number modulo this depth is its staging position.
  static constexpr uint64_t kStagingDepth = 4;
  using StagingBuffer = std::byte[size_t{64} << 10];

  // How many cells the receiver has emptied. The receiver's release store pairs
  // with the acquire load that the sender makes before it reuses a cell.
  alignas(128) std::atomic<uint64_t> num_consumed;
  // A receiver keeps the staging buffer that a cell has brought, and gives the
  // sender another in exchange (see StagingBuffers). For each staging position,
  // this is the number of the buffer that it gives. The receiver writes it, and
  // the release store of `num_consumed` publishes it.
  std::atomic<uint8_t> returned_buffers[kStagingDepth];
  Cell cells[kNumCells];
  alignas(128) StagingBuffer staging_buffers[kStagingDepth + 1];
};

// The packets of tagged transfers from one rank to another. A record is a
// Packet and its payload, padded to whole cache lines. The counts are in bytes.
struct PacketRing {
  static constexpr size_t kCapacity = size_t{128} << 10;

  // The sender writes these two. Its release store of `num_written` publishes a
  // record. `is_full` asks the receiver to ring when it makes room.
  alignas(128) std::atomic<uint64_t> num_written;
  std::atomic<bool> is_full;
  alignas(128) std::atomic<uint64_t> num_read;
  // A record that would wrap around runs on past kCapacity instead.
  alignas(128) std::byte bytes[kCapacity + Packet::kMaxPayload];
};

// Where a rank learns of packets.
struct Mailbox {
  Doorbell bell;
  // A mask of the ranks that have ever sent a packet here. Only their rings are
  // polled, because even reading a page of shared memory allocates it.
  std::atomic<uint64_t> senders;
};

// Finds the parts of the shared memory, and keeps it mapped. FIFOs and rings
// that are never used cost only address space.
class Segment {
 public:
  static constexpr size_t SizeFor(size_t num_ranks) {
    return (1 + num_ranks) * sizeof(Doorbell) +
           num_ranks * sizeof(RoundBuffers) + num_ranks * sizeof(Mailbox) +
           num_ranks * num_ranks * (sizeof(Fifo) + sizeof(PacketRing));
  }

  Segment(SharedMapping memory, int num_ranks)
      : memory_(std::move(memory)),
        num_ranks_(num_ranks),
        bells_(reinterpret_cast<Doorbell*>(memory_.get())),
        round_buffers_(reinterpret_cast<RoundBuffers*>(bells_ + 1 + num_ranks)),
        fifos_(reinterpret_cast<Fifo*>(round_buffers_ + num_ranks)),
        mailboxes_(reinterpret_cast<Mailbox*>(fifos_ + num_ranks * num_ranks)),
        rings_(reinterpret_cast<PacketRing*>(mailboxes_ + num_ranks)) {}

  int num_ranks() const { return num_ranks_; }

  // The doorbell that all ranks share while they wait in a round.
  Doorbell& round_bell() const { return bells_[0]; }
  // The doorbell on which `rank` waits for any of its FIFOs, or for a signal.
  Doorbell& fifo_bell(int rank) const { return bells_[1 + rank]; }

  RoundBuffers& round_buffers(int rank) const { return round_buffers_[rank]; }
  Fifo& fifo(int from, int to) const { return fifos_[from * num_ranks_ + to]; }

  Mailbox& mailbox(int rank) const { return mailboxes_[rank]; }
  PacketRing& ring(int from, int to) const {
    return rings_[from * num_ranks_ + to];
  }

 private:
  SharedMapping memory_;
  int num_ranks_;
  Doorbell* bells_;
  RoundBuffers* round_buffers_;
  Fifo* fifos_;
  Mailbox* mailboxes_;
  PacketRing* rings_;
};

static_assert(Segment::SizeFor(kMaxRanks) / kMaxRanks <= size_t{32} << 20,
              "docs/tuning.md gives this limit on a rank's share");

// What one rank needs to wait for the others.
struct Endpoint {
  // Waits as Doorbell::Await does. Before each sleep it publishes the mask of
  // awaited ranks that `find_absent` returns, for the blame analysis. The mask
  // stays after a failed wait, because another rank may be looking for the
  // cause of the same stall.
  template <typename Condition, typename Finder>
  bool Await(Doorbell& bell, Condition is_ready, Finder find_absent) const {
    WaitState* shown = nullptr;
    const bool has_ended_well = bell.Await(is_ready, limits, [&] {
      shown = &faults->node_state().waits(rank);
      shown->set_awaited(find_absent());
      if (on_wait.Interrupts()) FailForInterrupt(*faults, rank);
    });
    if (shown != nullptr && has_ended_well) shown->set_awaited(0);
    return has_ended_well;
  }

  // Returns the clique's failure, even if another process has only just
  // published it and this process's token is not yet cancelled.
  absl::Status CheckHealth() const { return faults->Check(); }

  Segment segment;
  int rank;
  WaitLimits limits;
  std::shared_ptr<FaultHandler> faults;
  WaitCallback on_wait;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_SEGMENT_H_
