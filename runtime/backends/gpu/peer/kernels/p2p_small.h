// The kernel for a few short sends and receives, with a block for each. It has
// as few instructions as possible. It sends and receives exactly what the
// kernel of p2p.h does, so each rank may choose for itself which of the two to
// launch.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_P2P_SMALL_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_P2P_SMALL_H_

#include <cstdint>

#include "runtime/backends/gpu/peer/kernels/cell.h"

namespace coterie::peer {

// Returns false if the block has failed.
template <typename Gpu>
COTERIE_DEVICE bool SendSmall(const Context& context,
                              const SmallTransferParams::Work& work) {
  StripeHeader& own = StripeOf(context, context.rank, work.peer, 0);
  Waiter<Gpu> waiter(context, own.absent_ranks[1]);
  const uint64_t index = own.num_sent;
  const Label label(work.size, own.num_transfers[1], work.type, {});
  // The acquire load pairs with the receiver's SignalReads.
  waiter.Await([&] {
    return index - Gpu::LoadAcquire(own.num_consumed) < StripeHeader::kDepth
               ? 0
               : 1U << work.peer;
  });
  if (!waiter.has_given_up()) {
    const Cell<Gpu> cell(context, context.rank, work.peer, 0, index);
    if (Gpu::Thread() == Gpu::NumThreads() - 1) cell.WriteLabel(label);
    cell.SendShort(work.data, work.size);
  }
  const bool has_sent = waiter.Sync();
  if (Gpu::Thread() != 0) return has_sent;
  if (has_sent) {
    own.num_sent = index + 1;
  } else {
    waiter.ReportAbsence(label.signature());
  }
  return has_sent;
}

// Returns false if the block has failed, and then poisons the output.
template <typename Gpu>
COTERIE_DEVICE bool ReceiveSmall(const Context& context,
                                 const SmallTransferParams::Work& work) {
  StripeHeader& own = StripeOf(context, context.rank, work.peer, 0);
  Waiter<Gpu> waiter(context, own.absent_ranks[0]);
  const uint64_t index = own.num_received;
  const Label expected(work.size, own.num_transfers[0], work.type, {});
  const Cell<Gpu> cell(context, work.peer, context.rank, 0, index);
  if (Gpu::All(cell.ReceiveShort(waiter, expected, work.data))) {
    cell.ClearIfDue();
    if (Gpu::Thread() != 0) return true;
    own.num_received = index + 1;
    Gpu::SignalReads(StripeOf(context, work.peer, context.rank, 0).num_consumed,
                     index + 1);
    return true;
  }
  cell.ReportFailure(waiter, expected);
  gpu::Poison<Gpu>(work.data, work.size);
  return false;
}

template <typename Gpu>
COTERIE_DEVICE void RunSmallTransfers(const SmallTransferParams& params) {
  const Context& context = params.context;
  const uint32_t block = Gpu::Block();
  if (block >= context.num_blocks) return;
  const SmallTransferParams::Work& work = params.works[block];
  if (work.is_send ? SendSmall<Gpu>(context, work)
                   : ReceiveSmall<Gpu>(context, work)) {
    CountTransfers<Gpu>(context, work.peer, work.is_send, 0, 1);
  } else {
    EndFailedBlock<Gpu>(context);
  }
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_P2P_SMALL_H_
