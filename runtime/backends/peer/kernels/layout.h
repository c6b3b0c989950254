// What the peer kernels and the host code that launches them agree on.
//
// Each rank has an arena that all ranks map. It is cut into lanes, one for each
// block of a kernel, and lane b of one rank deals only with lane b of the
// others. So blocks never wait for each other, and launches may differ in size.
// An arena is valid when zeroed, and its counters advance on the device, so a
// graph can be replayed.
#ifndef COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_LAYOUT_H_
#define COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_LAYOUT_H_

#include <cstddef>
#include <cstdint>

#include "runtime/base/host_device.h"
#include "runtime/core/signature.h"
#include "runtime/cuda/kernels/kernel.h"

namespace coterie::peer {

using cuda::kVectorSize;
using cuda::Vector;

inline constexpr int kMaxRanks = 16;

// A Vector in transit: every 32 bits of it travel with a 32-bit tag in one
// atomic word. A reader needs no fence, and no payload can pass for a tag.
struct Packet {
  Vector first;
  Vector second;
};

// Only its own block touches these.
struct alignas(32) LaneCounters {
  uint64_t num_calls;  // That it has compared: in lane 0, all of them.
  uint64_t num_barriers;
  uint64_t num_packet_rounds;
  uint64_t has_failed;
};

// The start of a lane. After it come two packet inboxes and two slots. Each
// pair is used in alternate rounds.
struct alignas(256) LaneHeader {
  LaneCounters counters;
  uint32_t absent_ranks;  // A mask of those that the block gave up waiting for.
  uint32_t is_reporting;  // In lane 0: some block has claimed the Report.
  // Written by rank r: the barriers that it has reached. 64 bits never wrap.
  alignas(128) uint64_t arrivals[kMaxRanks];
  // Written by rank r: its signature, for alternate calls.
  Packet signatures[2][kMaxRanks][sizeof(Signature) / kVectorSize];
};

// The same on all ranks.
struct Geometry {
  int32_t num_ranks;
  int32_t num_lanes;
  uint32_t slot_size;
  uint32_t packets_per_rank;  // In one inbox.

  COTERIE_HOST_DEVICE uint32_t inbox_size() const { return slot_size / 2; }
  COTERIE_HOST_DEVICE uint32_t inbox_offset(uint64_t round) const {
    return sizeof(LaneHeader) + round % 2 * inbox_size();
  }
  COTERIE_HOST_DEVICE uint32_t slot_offset(uint64_t round) const {
    return sizeof(LaneHeader) + 2 * inbox_size() + round % 2 * slot_size;
  }
  COTERIE_HOST_DEVICE uint32_t lane_size() const {
    return slot_offset(1) + slot_size;
  }
};

enum class Failure : uint32_t { kNone, kAbsence, kMismatch };

// In host memory: how a kernel tells why it gave up, and is told to give up.
struct Report {
  uint32_t must_stop;
  Failure failure;  // Its release store publishes the fields below.
  uint32_t absent_ranks;
  uint64_t
      sequence;  // Of the call, or 0 from a lane that does not count calls.
  uint64_t thunk_tag;
  Signature signatures[kMaxRanks];  // All for a mismatch, else this rank's.
};

struct Params {
  std::byte* arenas[kMaxRanks];
  Report* report;
  uint64_t timeout_ns;
  Geometry geometry;
  int32_t rank;

  Signature signature;
  uint64_t thunk_tag;  // Only for the report.
  const std::byte* send;
  std::byte* recv;
  uint64_t size;   // Of `send`, in bytes.
  uint64_t share;  // Block b handles this many of them, from b * share on.
  uint32_t
      piece;  // What one rank takes at a time, if ranks share the work out.

  // Without staging, a block writes to other ranks' buffers. So each must see
  // for itself that they are in the same call.
  bool is_direct;
  std::byte* sends[kMaxRanks];
  std::byte* recvs[kMaxRanks];
  std::byte* multicast_send;  // Null for the software fan-out.
  std::byte* multicast_recv;
};

}  // namespace coterie::peer

#endif  // COTERIE_RUNTIME_BACKENDS_PEER_KERNELS_LAYOUT_H_
