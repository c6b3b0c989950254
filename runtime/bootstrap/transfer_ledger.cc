#include "runtime/bootstrap/transfer_ledger.h"

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/core/call_errors.h"

namespace coterie {
namespace {

// A note is one word, so that one atomic step both leaves it and finds the
// other side's. It is never zero, as no type is. No buffer holds 2^56 elements.
uint64_t NoteOf(const Transfer& transfer) {
  return transfer.signature.count << 8 |
         static_cast<uint64_t>(transfer.signature.type) << 1 |
         (transfer.is_send ? 1 : 0);
}

Signature SignatureOf(uint64_t note) {
  return {note >> 8, Operation::kTransfer,
          static_cast<ElementType>(note >> 1 & 0x7f)};
}

}  // namespace

absl::StatusOr<SharedMapping> TransferLedger::ShareMemory(Meeting& meeting) {
  const size_t num_ranks = meeting.num_ranks();
  return meeting.ShareNewMemory(
      "sharing the ledger of transfers",
      num_ranks * num_ranks * kDepth * sizeof(uint64_t));
}

absl::Status TransferLedger::Enter(const Transfer& transfer) {
  const int sender = transfer.is_send ? rank_ : transfer.peer;
  const int receiver = transfer.is_send ? transfer.peer : rank_;
  const uint64_t number =
      num_entered_[2 * transfer.peer + (transfer.is_send ? 1 : 0)]++;
  std::atomic<uint64_t>& place = reinterpret_cast<std::atomic<uint64_t>*>(
      memory_
          .get())[(sender * num_ranks_ + receiver) * kDepth + number % kDepth];
  const uint64_t own = NoteOf(transfer);
  uint64_t found = 0;
  if (place.compare_exchange_strong(found, own)) return absl::OkStatus();
  if ((found & 1) == (own & 1)) {
    return Blame(absl::ResourceExhaustedError(
                     absl::StrCat("rank ", rank_, " is more than ", kDepth,
                                  " transfers ahead of rank ", transfer.peer)),
                 {transfer.peer});
  }
  place = 0;
  if (found >> 1 == own >> 1) return absl::OkStatus();
  return TransferMismatchError(
      sender, SignatureOf(transfer.is_send ? own : found), receiver,
      SignatureOf(transfer.is_send ? found : own));
}

}  // namespace coterie
