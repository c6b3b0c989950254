// Implements Transfers.
#include "runtime/backends/cpu/net/transfers.h"

#include <utility>

#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu::net {

absl::Status Transfers::Run(absl::Span<const Transfer> transfers,
                            Channel channel) {
  channel_ = channel;
  first_ = transfers.data();
  successors_.resize(transfers.size());
  size_t num_bytes_to_receive = 0;
  for (size_t i = transfers.size(); i-- > 0;) {
    const Transfer& transfer = transfers[i];
    successors_[i] = std::exchange(
        QueueOf(transfer.peer, transfer.is_send).current, &transfer);
    if (!transfer.is_send) num_bytes_to_receive += transfer.signature.bytes();
  }
  for (const Transfer& transfer : transfers) {
    Queue& queue = QueueOf(transfer.peer, transfer.is_send);
    if (queue.current == &transfer) busy_.push_back(&queue);
  }

  const Writer writer(2 * num_bytes_to_receive);
  const auto list_awaited = [&](std::vector<int>& peers) {
    if (channel == Channel::kTransfers)
      messenger_.NoteTransfer(busy_.front()->current->signature);
    for (const Queue* queue : busy_) peers.push_back(queue->current->peer);
  };
  // Each piece that moves ends a wait, so that the time starts anew.
  while (!busy_.empty() && mismatch_.ok()) {
    COTERIE_RETURN_IF_ERROR(
        messenger_.Await([&] { return Advance(writer); }, list_awaited));
  }
  return mismatch_;
}

bool Transfers::Advance(const Writer& writer) {
  bool has_moved = false;
  bool needs_network = messenger_.endpoint().network->is_sending();
  for (Queue* const queue : busy_) {
    const Transfer& transfer = *queue->current;
    has_moved |= transfer.is_send
                     ? TrySend(*queue)
                     : messenger_.TryReceive(transfer.peer, channel_,
                                             [&](const Message& message) {
                                               Take(*queue, message, writer);
                                             });
    needs_network |=
        queue->current != nullptr && !messenger_.IsLocal(transfer.peer);
  }
  if (needs_network) {
    messenger_.Poll(channel_, [&](const Message& message) {
      Queue& queue = QueueOf(message.peer, /*is_send=*/false);
      if (queue.current == nullptr) return false;
      Take(queue, message, writer);
      has_moved = true;
      return true;
    });
  }
  std::erase_if(busy_, [](Queue* queue) { return queue->current == nullptr; });
  return has_moved;
}

ByteSpan Transfers::NextPiece(const Queue& queue) const {
  const Transfer& transfer = *queue.current;
  return ByteSpan{transfer.data, transfer.signature.bytes()}.Part(
      queue.num_bytes_moved, messenger_.PieceSizeFor(transfer.peer));
}

bool Transfers::TrySend(Queue& queue) {
  const ByteSpan piece = NextPiece(queue);
  std::byte* const room =
      messenger_.TryReserve(queue.current->peer, channel_, piece.size);
  if (room == nullptr) return false;
  Copy(room, piece);
  messenger_.Commit(queue.current->signature);
  NoteMoved(queue, piece.size);
  return true;
}

void Transfers::Take(Queue& queue, const Message& message,
                     const Writer& writer) {
  if (!mismatch_.ok()) return;
  const ByteSpan piece = NextPiece(queue);
  const Signature& expected = queue.current->signature;
  if (message.signature != expected || message.payload.size != piece.size) {
    mismatch_ = TransferMismatchError(message.peer, message.signature,
                                      messenger_.rank(), expected);
    return;
  }
  writer.Copy(piece.data, message.payload);
  NoteMoved(queue, piece.size);
}

void Transfers::NoteMoved(Queue& queue, size_t size) {
  queue.num_bytes_moved += size;
  if (queue.num_bytes_moved == queue.current->signature.bytes())
    queue = {successors_[queue.current - first_]};
}

}  // namespace coterie::cpu::net
