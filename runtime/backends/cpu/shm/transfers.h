// Sends and receives in shared memory.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_TRANSFERS_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_TRANSFERS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/shm/segment.h"
#include "runtime/backends/cpu/shm/staging_buffers.h"
#include "runtime/collective/batch.h"

namespace coterie::cpu::shm {

// One rank's sends and receives. A message goes through the pair's FIFO a cell
// at a time, and each cell carries the message's signature. One thread at a
// time may use it.
class Transfers {
 public:
  explicit Transfers(const Endpoint& endpoint);

  // Advances all of `transfers` together. Transfers with the same peer and
  // direction keep their order. A send is complete once its data is in the
  // FIFO.
  absl::Status Run(absl::Span<const Transfer> transfers) {
    return Run(transfers, Operation::kTransfer,
               [] { return absl::OkStatus(); });
  }
  // Like the Run above, for transfers that are part of the collective
  // `operation`. They match only transfers of the same operation. It first
  // starts the sends that it can. Then it calls `admit`, before it receives or
  // waits, and stops if `admit` returns an error.
  absl::Status Run(absl::Span<const Transfer> transfers, Operation operation,
                   absl::FunctionRef<absl::Status()> admit);

 private:
  // This rank's end of one FIFO.
  struct FifoEnd {
    void Start(const Transfer& transfer) {
      current = &transfer;
      rest = {transfer.data, transfer.signature.bytes()};
    }
    ByteSpan next_payload() const {
      return {rest.data, std::min(rest.size, sizeof(Fifo::StagingBuffer))};
    }
    Cell& next_cell() const { return fifo->cells[num_cells % Fifo::kNumCells]; }

    uint64_t num_cells = 0;     // The cells ever sent or received.
    uint64_t num_consumed = 0;  // The sender's copy of Fifo::num_consumed.
    Fifo* fifo = nullptr;
    // Within a Run: the transfer at the front, the part of its data that has
    // yet to move, and whether another transfer may follow it.
    const Transfer* current = nullptr;
    ByteSpan rest = {};
    bool has_queue = false;
  };

  FifoEnd& EndOf(const Transfer& transfer) {
    return (transfer.is_send ? sending_ : receiving_)[transfer.peer];
  }
  Signature SignatureOf(const Transfer& transfer) const;

  static bool CanMove(FifoEnd& fifo_end);
  // These two move one cell of the transfer at the front of `fifo_end`. Receive
  // moves nothing, and returns false, if the cell has another signature.
  void Send(FifoEnd& fifo_end);
  bool Receive(FifoEnd& fifo_end, const Writer& writer);
  // Follows the move of a cell. After a transfer's last cell, it starts the
  // next transfer before `end` that uses the same FIFO. Returns false if there
  // is none.
  bool Advance(FifoEnd& fifo_end, const Transfer* end);
  void RingBells();
  static uint64_t MaskOfPeers(absl::Span<FifoEnd* const> fifo_ends);
  absl::Status Mismatch(const FifoEnd& fifo_end) const;
  absl::Status Absence(absl::Span<FifoEnd* const> stuck) const;

  const Endpoint& endpoint_;
  Operation operation_ = Operation::kTransfer;  // Set by each Run.
  std::array<FifoEnd, kMaxRanks> sending_;
  std::array<FifoEnd, kMaxRanks> receiving_;
  std::array<StagingBuffers, kMaxRanks> staging_buffers_;
  // A mask of the peers whose doorbells have yet to be rung. Ringing costs a
  // fence, so it is put off until this rank would wait anyway.
  uint64_t unrung_peers_ = 0;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_TRANSFERS_H_
