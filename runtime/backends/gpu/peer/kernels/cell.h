// One cell of a point-to-point connection (p2p.h): the label that says which
// transfer the cell belongs to, and the data of a short transfer. Both travel
// on the low-latency (LL) protocol, so a short transfer needs no fence.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_CELL_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_CELL_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/gpu/peer/kernels/ll_packet.h"
#include "runtime/backends/gpu/peer/kernels/waiter.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::peer {

// Describes a transfer, in the two words of an LL packet.
class Label {
 public:
  Label() = default;
  // `number` counts the connection's transfers in this direction. `collective`
  // is the collective that the transfer is part of, or zero.
  COTERIE_DEVICE Label(uint64_t size, uint32_t number, ElementType type,
                       Operation collective)
      : words_{size, number | uint64_t{static_cast<uint8_t>(type)} << 32 |
                         uint64_t{static_cast<uint8_t>(collective)} << 40} {}

  COTERIE_DEVICE Vector& words() { return words_; }
  COTERIE_DEVICE uint64_t size() const { return words_.low; }
  COTERIE_DEVICE uint32_t number() const {
    return static_cast<uint32_t>(words_.high);
  }
  COTERIE_DEVICE bool is_short() const { return size() <= LLCell::kCapacity; }
  COTERIE_DEVICE Operation collective() const {
    return static_cast<Operation>(static_cast<uint8_t>(words_.high >> 40));
  }
  // The signature counts bytes. The host converts the count to elements.
  COTERIE_DEVICE Signature signature() const {
    return {size(), Operation::kTransfer,
            static_cast<ElementType>(static_cast<uint8_t>(words_.high >> 32))};
  }

  COTERIE_DEVICE bool Matches(const Label& other) const {
    return words_.low == other.words_.low && words_.high == other.words_.high;
  }

 private:
  Vector words_ = {};
};

// One rank's end of a stripe of its connection with `peer`.
COTERIE_DEVICE StripeHeader& StripeOf(const Context& context, int rank,
                                      int peer, int stripe) {
  return *reinterpret_cast<StripeHeader*>(
      context.arenas[rank] +
      context.geometry.stripe_offset(rank, peer, stripe));
}

// Cell number `index` of a stripe from `sender` to `receiver`, counted from 0.
// The sender may write to it once it has seen that the receiver has consumed
// the cell that came kDepth places earlier.
template <typename Gpu>
class Cell {
 public:
  COTERIE_DEVICE Cell(const Context& context, int sender, int receiver,
                      int stripe, uint64_t index)
      : header_(StripeOf(context, receiver, sender, stripe)
                    .cell_headers[index % StripeHeader::kDepth]),
        data_(*reinterpret_cast<LLCell*>(
            context.arenas[receiver] +
            context.geometry.ll_cell_offset(receiver, sender, index))),
        sender_(sender),
        index_(index) {}

  COTERIE_DEVICE uint64_t& stamp() const { return header_.stamp; }

  // One thread calls this.
  COTERIE_DEVICE void WriteLabel(Label label) const {
    StoreLine<Gpu>(header_.label[0], label.words().low, flag());
    StoreLine<Gpu>(header_.label[1], label.words().high, flag());
  }
  // Returns whether the label has arrived. If not, `label` is garbage.
  COTERIE_DEVICE bool ReadLabel(Label& label) const {
    return LoadLabel().Unpack(flag(), label.words());
  }

  // All the block's threads call the next three, and only for stripe 0.

  COTERIE_DEVICE void SendShort(const std::byte* data, uint32_t size) const {
    ForEachPacket(size, [&](LLSlot& slot, uint32_t place, uint32_t at) {
      StorePacket<Gpu>(slot, place, cuda::LoadVector(data + at, size - at),
                       flag());
    });
  }

  // Returns false if this thread has given up, or has found a label other than
  // `expected`. What it has written to `data` is then garbage.
  COTERIE_DEVICE bool ReceiveShort(Waiter<Gpu>& waiter, const Label& expected,
                                   std::byte* data) const {
    const auto size = static_cast<uint32_t>(expected.size());
    bool agrees = true;
    ForEachPacket(size, [&](LLSlot& slot, uint32_t place, uint32_t at) {
      Vector value = {};
      waiter.Await([&] {
        const LLPacket label_packet = LoadLabel();
        const bool has_data =
            LoadPacket<Gpu>(slot, place).Unpack(flag(), value);
        Label label;
        if (!label_packet.Unpack(flag(), label.words())) return 1U << sender_;
        agrees = label.Matches(expected);
        return has_data || !agrees ? 0 : 1U << sender_;
      });
      cuda::StoreVector(data + at, size - at, value);
    });
    return agrees && !waiter.has_given_up();
  }

  // The receiver calls this for every cell, short or not, after a Sync and
  // before it tells the sender that the cell is consumed.
  //
  // Flags repeat after kFlagPeriod cells, and an old packet that no later cell
  // had overwritten would then look new. So each LLCell is cleared twice in
  // that period. Labels need no clearing, since every cell overwrites its
  // label.
  COTERIE_DEVICE void ClearIfDue() const {
    if (index_ % (kFlagPeriod / 2) < StripeHeader::kDepth)
      ClearLines<Gpu>(data_.slots, sizeof(LLCell));
  }

  // Reports why the cell could not be received: the sender was absent, or the
  // label was not `expected`. All the block's threads call this.
  COTERIE_DEVICE void ReportFailure(const Waiter<Gpu>& waiter,
                                    const Label& expected) const {
    const bool has_arrived = waiter.Sync();
    if (Gpu::Thread() != 0) return;
    if (!has_arrived) return waiter.ReportAbsence(expected.signature());
    waiter.WriteReport(Failure::kTransferMismatch, [&](FailureReport& report) {
      Label found;
      ReadLabel(found);
      Signature& own = report.signatures[waiter.rank()] = expected.signature();
      Signature& theirs = report.signatures[sender_] = found.signature();
      report.ranks = 1U << sender_;
      if (found.collective() == expected.collective()) return;
      if (expected.collective() != Operation{})
        own.operation = expected.collective();
      if (found.collective() != Operation{})
        theirs.operation = found.collective();
    });
  }

 private:
  COTERIE_DEVICE uint32_t flag() const { return FlagOf(index_); }

  COTERIE_DEVICE LLPacket LoadLabel() const {
    return {Gpu::LoadHalves(header_.label[0]),
            Gpu::LoadHalves(header_.label[1])};
  }

  // Calls `visit(slot, place, at)` for the packet that holds byte `at` of the
  // data. Even an empty transfer has one packet, so that thread 0 always looks
  // at the label.
  template <typename Visitor>
  COTERIE_DEVICE void ForEachPacket(uint32_t size, const Visitor& visit) const {
    cuda::ForEachVector(cuda::WholeBlock<Gpu>(), 0, size == 0 ? 1 : size,
                        [&](uint32_t at) {
                          visit(data_.slots[at / LLSlot::kCapacity],
                                at % LLSlot::kCapacity, at);
                        });
  }

  StripeHeader::CellHeader& header_;
  LLCell& data_;
  const int sender_;
  const uint64_t index_;
};

// Adds `count` to the transfers that the connection's stripes from `first` on
// have seen in one direction. Every stripe must count all of the connection's
// transfers, so that both ends number them alike. The block of stripe 0 does
// that for the stripes that its launch does not use.
template <typename Gpu>
COTERIE_DEVICE void CountTransfers(const Context& context, int peer,
                                   bool is_send, int first, uint32_t count) {
  COTERIE_NO_UNROLL
  for (int stripe = first + Gpu::Thread();
       stripe < context.geometry.num_stripes; stripe += Gpu::NumThreads()) {
    Gpu::Add(
        StripeOf(context, context.rank, peer, stripe).num_transfers[is_send],
        count);
  }
}

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_CELL_H_
