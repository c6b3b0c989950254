// The layout of the device memory that the peer kernels share.
//
// Each rank has an arena: device memory that all ranks map. It holds, in order:
//
// - An ArenaHeader, for comparing the ranks' calls and for noting a failure.
// - The channels, which collectives use. One logical block (kernel.h) works in
//   one channel, and channel b of one rank talks only to channel b of the other
//   ranks. So the blocks of a launch never wait for each other, and launches
//   may differ in size.
// - A point-to-point (P2P) connection with each other rank, which sends and
//   receives use. A connection is divided into stripes: independent FIFOs, so
//   that several blocks can share one transfer.
// - The LLCells of those connections, which hold the data of short transfers.
//
// Each rank also has bulk memory, which all ranks map too. It holds only data:
// the channels' staging slots, and then the stripes' cells. Small calls
// need none of it, so it may be allocated later than the arena (bulk_memory.h).
//
// A digest, below, is a 64-bit hash of the signatures of a launch's calls. LL
// is the low-latency protocol of ll_packet.h.
//
// A zeroed arena is valid. Its counters advance on the device, so a graph can
// be replayed. The 64-bit counters never wrap.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LAYOUT_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LAYOUT_H_

#include <cstddef>
#include <cstdint>

#include "runtime/base/host_device.h"
#include "runtime/collective/signature.h"
#include "runtime/cuda/kernels/kernel.h"

namespace coterie::peer {

using cuda::kVectorSize;
using cuda::Vector;

inline constexpr int kMaxRanks = 16;
// The most calls that share one kernel launch.
inline constexpr int kMaxFusedCalls = 16;

struct alignas(256) ArenaHeader {
  // Only SignatureCheck touches `counters` and `absent_ranks`.
  struct alignas(16) Counters {
    uint64_t num_launches;
    uint64_t num_calls;
  } counters;
  uint32_t absent_ranks;  // A mask of the ranks that the check gave up on.

  uint32_t is_reporting;  // Some block has claimed the FailureReport.
  // Set when a kernel of this rank has failed. Later kernels may have poison
  // among their inputs, so they must send the other ranks nothing.
  uint32_t has_failed;

  // Rank r writes the digest of its launch to entry r, with the LL protocol.
  // Launches alternate between the two lists.
  alignas(128) Vector digests[2][kMaxRanks];

  // If the digests differ, this rank writes its calls here, so that the other
  // ranks can report the difference.
  Signature calls[kMaxFusedCalls];
  int32_t num_calls;
  // Rank r sets entry r once it has filled in its own `calls`.
  uint32_t has_published_calls[kMaxRanks];
};

// Only the channel's own block touches these counters.
struct alignas(16) ChannelCounters {
  uint64_t num_barriers;
  uint64_t num_ll_rounds;
};

// The start of a channel. Two LL buffers follow it, and the channel has three
// staging slots (staged.h) in bulk memory. A round, which moves one chunk of
// data, uses one buffer or one slot, and the next round uses the next one.
struct alignas(256) ChannelHeader {
  ChannelCounters counters;
  uint32_t absent_ranks;  // A mask of the ranks that this channel gave up on.
  // Rank r writes entry r of each list: in `arrivals` when it reaches a
  // barrier, and in `round_digests` during an LL round. Successive barriers
  // alternate between two lists, and so do rounds. An entry is the digest of
  // the launch plus the number of the barrier or round, so a channel gets past
  // the wait only if all ranks are in the same call.
  alignas(128) uint64_t arrivals[2][kMaxRanks];
  uint64_t round_digests[2][kMaxRanks];
  // Rank r sets entry r to let this rank access rank r's symmetric buffers.
  uint64_t ready_flags[kMaxRanks];
};

// The part of an LL buffer that one sender writes. Each Vector of payload
// becomes two Vectors with flags (an LLPacket). The two go to the same index of
// separate arrays, so that a warp's accesses are contiguous.
struct LLSlot {
  static constexpr uint32_t kCapacity = 512 * kVectorSize;  // Payload bytes.

  Vector halves[2][kCapacity / kVectorSize];
};

// A rank's end of one stripe of its P2P connection with a peer. In each
// direction, a stripe is a FIFO of kDepth fixed-size buffers, called cells. The
// cells that the peer fills are in this rank's bulk memory.
struct alignas(256) StripeHeader {
  static constexpr uint32_t kDepth = 4;

  struct alignas(64) CellHeader {
    // The lines of an LL packet that describes the cell's transfer (cell.h).
    Vector label[2];
    // For a cell in bulk memory, how many cells the peer has sent, including
    // this cell. The release store of the stamp publishes the cell's data.
    uint64_t stamp;
  };

  // Each of the next four fields is used by a single block of this rank.
  // `num_sent` and `num_received` count cells. The arrays have an entry for
  // receiving, and then an entry for sending.
  uint64_t num_sent;
  uint64_t num_received;
  uint32_t absent_ranks[2];
  // Counts all of the connection's transfers, including transfers that were too
  // small to use this stripe.
  uint32_t num_transfers[2];
  // The peer writes the remaining fields. `num_consumed` is how many of this
  // rank's cells the peer has finished reading.
  alignas(128) uint64_t num_consumed;
  alignas(128) CellHeader cell_headers[kDepth];
};

// A short transfer takes one cell of stripe 0, and travels on the LL protocol.
// Its data then lies here, in the arena, in place of bulk memory.
struct LLCell {
  static constexpr uint32_t kNumSlots = 2;
  static constexpr uint32_t kCapacity = kNumSlots * LLSlot::kCapacity;

  LLSlot slots[kNumSlots];
};

// The address of each rank's bulk memory.
struct BulkAddresses {
  std::byte* of_rank[kMaxRanks];
};

// The sizes and offsets within an arena and within bulk memory. They are the
// same on all ranks.
struct Geometry {
  static constexpr uint32_t kSlotsPerChannel = 3;

  int32_t num_ranks;
  int32_t num_channels;
  int32_t num_stripes;
  uint32_t slot_size;  // Of a staging slot.
  uint32_t cell_size;

  COTERIE_HOST_DEVICE uint32_t ll_buffer_size() const {
    return num_ranks * sizeof(LLSlot);
  }
  // This offset counts from the start of a channel.
  COTERIE_HOST_DEVICE uint32_t ll_buffer_offset(uint64_t round) const {
    return sizeof(ChannelHeader) +
           static_cast<uint32_t>(round % 2) * ll_buffer_size();
  }

  COTERIE_HOST_DEVICE uint32_t channel_offset(uint32_t channel) const {
    return sizeof(ArenaHeader) +
           channel * (ll_buffer_offset(1) + ll_buffer_size());
  }
  // Numbers the connections of `rank`, and then all their stripes.
  COTERIE_HOST_DEVICE static uint32_t connection_index(int rank, int peer) {
    return peer > rank ? peer - 1 : peer;
  }
  COTERIE_HOST_DEVICE uint32_t stripe_index(int rank, int peer,
                                            int stripe) const {
    return connection_index(rank, peer) * num_stripes + stripe;
  }
  // The offset, in the arena of `rank`, of one stripe of its connection with
  // `peer`.
  COTERIE_HOST_DEVICE uint32_t stripe_offset(int rank, int peer,
                                             int stripe) const {
    return channel_offset(num_channels) +
           stripe_index(rank, peer, stripe) * sizeof(StripeHeader);
  }
  // The offset of the LLCell in which `rank` receives cell number `cell` of
  // stripe 0 from `peer`.
  COTERIE_HOST_DEVICE uint32_t ll_cell_offset(int rank, int peer,
                                              uint64_t cell) const {
    return stripe_offset(0, num_ranks, 0) +
           (connection_index(rank, peer) * StripeHeader::kDepth +
            static_cast<uint32_t>(cell % StripeHeader::kDepth)) *
               uint32_t{sizeof(LLCell)};
  }
  uint32_t arena_size() const { return ll_cell_offset(0, num_ranks, 0); }

  // These two offsets count from the start of bulk memory.
  COTERIE_HOST_DEVICE uint32_t slot_offset(uint32_t channel,
                                           uint64_t round) const {
    return (kSlotsPerChannel * channel +
            static_cast<uint32_t>(round % kSlotsPerChannel)) *
           slot_size;
  }
  // The offset of the buffer in which `rank` receives a stripe's cell number
  // `cell` from `peer`.
  COTERIE_HOST_DEVICE uint32_t cell_offset(int rank, int peer, int stripe,
                                           uint64_t cell) const {
    return slot_offset(num_channels, 0) +
           (stripe_index(rank, peer, stripe) * StripeHeader::kDepth +
            static_cast<uint32_t>(cell % StripeHeader::kDepth)) *
               cell_size;
  }
  uint32_t bulk_size() const { return cell_offset(0, num_ranks, 0, 0); }
};

enum class Failure : uint32_t {
  kNone,
  kAbsence,          // Some ranks did not arrive before the deadline.
  kMismatch,         // The ranks' signatures for a collective differ.
  kOtherGrouping,    // The ranks' launches hold different numbers of calls.
  kTransferMismatch  // A receive does not match its send.
};

// Pinned host memory through which a kernel reports why it gave up, and the
// host tells kernels to give up.
struct FailureReport {
  uint32_t must_stop;
  Failure failure;  // Its release store publishes the fields below.
  // A mask of the ranks that were absent (kAbsence), that have another number
  // of calls (kOtherGrouping), or that sent the transfer (kTransferMismatch).
  uint32_t ranks;
  // The call's number. Only SignatureCheck counts calls; other blocks write 0.
  uint64_t sequence;
  uint64_t thunk_tag;
  uint64_t timeout_ns;              // The timeout that ran out (kAbsence).
  Signature signatures[kMaxRanks];  // By rank, as far as they are known.
  // Masks of the ranks that this rank's threads are waiting for, which the
  // host's WaitSampler reads. Each mask is stored at the index of its lowest
  // rank.
  uint32_t awaited[kMaxRanks];
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_PEER_KERNELS_LAYOUT_H_
