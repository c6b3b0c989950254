// Moves sends and receives through the FIFOs.
#include "runtime/backends/cpu/shm/transfers.h"

#include <bit>
#include <vector>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu::shm {

Transfers::Transfers(const Endpoint& endpoint) : endpoint_(endpoint) {
  const Segment& segment = endpoint.segment;
  for (int peer = 0; peer < segment.num_ranks(); ++peer) {
    sending_[peer].fifo = &segment.fifo(endpoint.rank, peer);
    receiving_[peer].fifo = &segment.fifo(peer, endpoint.rank);
    staging_buffers_[peer] = StagingBuffers(segment, endpoint.rank, peer);
  }
}

inline Signature Transfers::SignatureOf(const Transfer& transfer) const {
  return {transfer.signature.count, operation_, transfer.signature.type};
}

inline bool Transfers::CanMove(FifoEnd& fifo_end) {
  if (!fifo_end.current->is_send) {
    const Cell& cell = fifo_end.next_cell();
    cell.PrefetchPayload(fifo_end.rest.size);
    return cell.stamp.load(std::memory_order_acquire) == fifo_end.num_cells + 1;
  }
  const uint64_t depth = fifo_end.rest.size <= Cell::kCapacity
                             ? Fifo::kNumCells
                             : Fifo::kStagingDepth;
  if (fifo_end.num_cells - fifo_end.num_consumed < depth) return true;
  fifo_end.num_consumed =
      fifo_end.fifo->num_consumed.load(std::memory_order_acquire);
  return fifo_end.num_cells - fifo_end.num_consumed < depth;
}

[[gnu::always_inline]] inline void Transfers::Send(FifoEnd& fifo_end) {
  const Transfer& transfer = *fifo_end.current;
  const ByteSpan payload = fifo_end.next_payload();
  Cell& cell = fifo_end.next_cell();
  if (payload.size <= Cell::kCapacity) {
    Copy(cell.payload(payload.size), payload);
  } else {
    StagingBuffers& staging_buffers = staging_buffers_[transfer.peer];
    const uint8_t number = staging_buffers.TakeFor(
        *fifo_end.fifo, fifo_end.num_cells % Fifo::kStagingDepth);
    Copy(staging_buffers.At(number), payload);
    cell.staging_buffer = number;
  }
  cell.signature = SignatureOf(transfer);
  cell.stamp.store(++fifo_end.num_cells, std::memory_order_release);
  fifo_end.next_cell().PrefetchForWriting(payload.size);
}

inline bool Transfers::Receive(FifoEnd& fifo_end, const Writer& writer) {
  const Transfer& transfer = *fifo_end.current;
  const ByteSpan output = fifo_end.next_payload();
  Cell& cell = fifo_end.next_cell();
  if (cell.signature != SignatureOf(transfer)) return false;
  if (output.size <= Cell::kCapacity) {
    Copy(output.data, {cell.payload(output.size), output.size});
  } else {
    StagingBuffers& staging_buffers = staging_buffers_[transfer.peer];
    const uint8_t number = cell.staging_buffer;
    writer.Copy(output.data, {staging_buffers.At(number), output.size});
    staging_buffers.Keep(*fifo_end.fifo,
                         fifo_end.num_cells % Fifo::kStagingDepth, number);
  }
  fifo_end.fifo->num_consumed.store(++fifo_end.num_cells,
                                    std::memory_order_release);
  return true;
}

inline bool Transfers::Advance(FifoEnd& fifo_end, const Transfer* end) {
  unrung_peers_ |= uint64_t{1} << fifo_end.current->peer;
  fifo_end.rest = fifo_end.rest.Part(sizeof(Fifo::StagingBuffer), SIZE_MAX);
  if (fifo_end.rest.size != 0) return true;
  for (const Transfer* next = fifo_end.current + 1;
       fifo_end.has_queue && next != end; ++next) {
    if (&EndOf(*next) != &fifo_end) continue;
    fifo_end.Start(*next);
    return true;
  }
  fifo_end.current = nullptr;
  fifo_end.has_queue = false;
  return false;
}

inline void Transfers::RingBells() {
  for (; unrung_peers_ != 0; unrung_peers_ &= unrung_peers_ - 1)
    endpoint_.segment.fifo_bell(std::countr_zero(unrung_peers_)).Ring();
}

absl::Status Transfers::Run(absl::Span<const Transfer> transfers,
                            Operation operation,
                            absl::FunctionRef<absl::Status()> admit) {
  operation_ = operation;
  FifoEnd* busy[2 * kMaxRanks];
  size_t num_busy = 0;
  size_t num_bytes_to_receive = 0;
  for (const Transfer& transfer : transfers) {
    if (!transfer.is_send) num_bytes_to_receive += transfer.signature.bytes();
    FifoEnd& fifo_end = EndOf(transfer);
    if (fifo_end.current != nullptr) {
      fifo_end.has_queue = true;
      continue;
    }
    fifo_end.Start(transfer);
    if (transfer.is_send && CanMove(fifo_end)) {
      Send(fifo_end);
      if (!Advance(fifo_end, transfers.end())) continue;
    }
    busy[num_busy++] = &fifo_end;
  }
  COTERIE_RETURN_IF_ERROR(admit());

  const Writer writer(num_bytes_to_receive * endpoint_.segment.num_ranks());
  const auto any_can_move = [&] {
    for (size_t i = 0; i < num_busy; ++i) {
      if (CanMove(*busy[i])) return true;
    }
    return false;
  };
  Doorbell& bell = endpoint_.segment.fifo_bell(endpoint_.rank);
  while (num_busy > 0) {
    bool has_moved = false;
    for (size_t i = num_busy; i-- > 0;) {
      FifoEnd& fifo_end = *busy[i];
      if (!CanMove(fifo_end)) continue;
      has_moved = true;
      if (fifo_end.current->is_send) {
        Send(fifo_end);
      } else if (!Receive(fifo_end, writer)) {
        return Mismatch(fifo_end);
      }
      if (!Advance(fifo_end, transfers.end())) busy[i] = busy[--num_busy];
    }
    if (has_moved) continue;
    RingBells();
    const auto find_absent = [&] { return MaskOfPeers({busy, num_busy}); };
    if (!endpoint_.Await(bell, any_can_move, find_absent))
      return Absence({busy, num_busy});
  }
  RingBells();
  return absl::OkStatus();
}

// The error names the operations that the send and the receive are part of only
// if those operations differ.
absl::Status Transfers::Mismatch(const FifoEnd& fifo_end) const {
  Signature sent = fifo_end.next_cell().signature;
  Signature expected = SignatureOf(*fifo_end.current);
  if (sent.operation == expected.operation)
    sent.operation = expected.operation = Operation::kTransfer;
  return TransferMismatchError(fifo_end.current->peer, sent, endpoint_.rank,
                               expected);
}

uint64_t Transfers::MaskOfPeers(absl::Span<FifoEnd* const> fifo_ends) {
  uint64_t peers = 0;
  for (const FifoEnd* fifo_end : fifo_ends)
    peers |= uint64_t{1} << fifo_end->current->peer;
  return peers;
}

absl::Status Transfers::Absence(absl::Span<FifoEnd* const> stuck) const {
  COTERIE_RETURN_IF_ERROR(endpoint_.limits.token->status());
  return AbsenceError(endpoint_.rank, ToString(stuck[0]->current->signature),
                      endpoint_.limits.timeout,
                      RanksInMask(MaskOfPeers(stuck)));
}

}  // namespace coterie::cpu::shm
