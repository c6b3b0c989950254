#include "runtime/backends/host/transfers.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/core/call_errors.h"

namespace coterie::host {

absl::Status Transfers::Run(absl::Span<const Transfer> transfers) {
  Lane* busy[2 * kMaxRanks];
  size_t num_busy = 0;
  for (const Transfer& transfer : transfers) {
    Lane& lane = LaneOf(transfer);
    if (lane.current != nullptr) continue;
    lane.current = &transfer;
    busy[num_busy++] = &lane;
  }

  const auto any_can_move = [&] {
    return std::any_of(busy, busy + num_busy,
                       [&](Lane* lane) { return CanMove(*lane); });
  };
  Doorbell& bell = endpoint_.segment.channel_bell(endpoint_.rank);
  while (num_busy > 0) {
    if (!bell.Await(any_can_move, endpoint_.patience)) {
      return Absence({busy, num_busy});
    }
    for (size_t i = num_busy; i-- > 0;) {
      if (!CanMove(*busy[i])) continue;
      COTERIE_RETURN_IF_ERROR(Move(*busy[i], transfers.end()));
      if (busy[i]->current == nullptr) busy[i] = busy[--num_busy];
    }
  }
  return absl::OkStatus();
}

Channel& Transfers::ChannelOf(const Transfer& transfer) const {
  return transfer.is_send
             ? endpoint_.segment.channel(endpoint_.rank, transfer.peer)
             : endpoint_.segment.channel(transfer.peer, endpoint_.rank);
}

bool Transfers::CanMove(Lane& lane) const {
  const Channel& channel = ChannelOf(*lane.current);
  if (!lane.current->is_send) {
    const Channel::Cell& cell = channel.cells[lane.num_cells % Channel::kDepth];
    return cell.stamp.load(std::memory_order_acquire) == lane.num_cells + 1;
  }
  if (lane.num_cells - lane.num_consumed == Channel::kDepth) {
    lane.num_consumed = channel.num_consumed.load(std::memory_order_acquire);
  }
  return lane.num_cells - lane.num_consumed < Channel::kDepth;
}

absl::Status Transfers::Move(Lane& lane, const Transfer* end) {
  const Transfer& transfer = *lane.current;
  const size_t total = transfer.signature.bytes();
  const size_t size = std::min(total - lane.offset, Channel::Cell::kCapacity);
  std::byte* data = transfer.data + lane.offset;
  Channel& channel = ChannelOf(transfer);
  Channel::Cell& cell = channel.cells[lane.num_cells++ % Channel::kDepth];

  if (transfer.is_send) {
    std::copy_n(data, size, cell.payload(size));
    cell.signature = transfer.signature;
    cell.stamp.store(lane.num_cells, std::memory_order_release);
  } else {
    if (cell.signature != transfer.signature) {
      return TransferMismatchError(transfer.peer, cell.signature,
                                   endpoint_.rank, transfer.signature);
    }
    std::copy_n(cell.payload(size), size, data);
    channel.num_consumed.store(lane.num_cells, std::memory_order_release);
  }
  endpoint_.segment.channel_bell(transfer.peer).Ring();

  lane.offset += size;
  if (lane.offset == total) {
    const Transfer* next = std::find_if(
        &transfer + 1, end,
        [&](const Transfer& later) { return &LaneOf(later) == &lane; });
    lane.current = next == end ? nullptr : next;
    lane.offset = 0;
  }
  return absl::OkStatus();
}

absl::Status Transfers::Absence(absl::Span<Lane* const> stuck) const {
  COTERIE_RETURN_IF_ERROR(endpoint_.patience.token->status());
  uint64_t absent = 0;
  for (const Lane* lane : stuck) absent |= uint64_t{1} << lane->current->peer;
  return AbsenceError(endpoint_.rank, ToString(stuck[0]->current->signature),
                      endpoint_.patience.timeout, RanksInMask(absent));
}

}  // namespace coterie::host
