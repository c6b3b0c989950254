// The staging buffers that carry long messages between two ranks.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_SHM_STAGING_BUFFERS_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_SHM_STAGING_BUFFERS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "runtime/backends/cpu/shm/segment.h"

namespace coterie::cpu::shm {

// One rank's view of the staging buffers that it shares with a peer, for both
// directions. A receiver keeps the buffer that it has just emptied, and gives
// the sender its spare buffer in exchange. So its next send writes to lines
// that are already in its cache, which halves the traffic between the cores
// when data flows both ways.
//
// Both ranks number the buffers in the same way. Zero means no buffer.
class StagingBuffers {
 public:
  StagingBuffers() = default;
  StagingBuffers(const Segment& segment, int rank, int peer)
      : fifos_{&segment.fifo(std::min(rank, peer), std::max(rank, peer)),
               &segment.fifo(std::max(rank, peer), std::min(rank, peer))} {
    uint8_t number = rank < peer ? 1 : 1 + kPerFifo;
    for (uint8_t& staging_buffer : free_) staging_buffer = number++;
    spare_ = number;
  }

  // Returns the buffer with this number. Any number gives a buffer within
  // bounds, because the number comes from another process and is not trusted.
  std::byte* At(uint8_t number) const {
    const size_t index = number - size_t{1};
    return fifos_[index / kPerFifo % 2]->staging_buffers[index % kPerFifo];
  }

  // Returns the number of the buffer to send at the staging position `position`
  // of `outgoing`. That is this rank's spare buffer, and the buffer that the
  // receiver gave back for the position becomes the new spare. The receiver
  // must have consumed the position's earlier cells.
  uint8_t TakeFor(const Fifo& outgoing, size_t position) {
    uint8_t staging_buffer = std::exchange(free_[position], 0);
    if (staging_buffer == 0)
      staging_buffer =
          outgoing.returned_buffers[position].load(std::memory_order_relaxed);
    return std::exchange(spare_, staging_buffer);
  }

  // Keeps the buffer `number`, which has come at `position`, as the new spare,
  // and gives the old spare to the sender. Call this after emptying the buffer,
  // and before marking its cell consumed.
  void Keep(Fifo& incoming, size_t position, uint8_t number) {
    incoming.returned_buffers[position].store(std::exchange(spare_, number),
                                              std::memory_order_relaxed);
  }

 private:
  static constexpr size_t kPerFifo = Fifo::kStagingDepth + 1;

  std::array<Fifo*, 2> fifos_ = {};
  // A buffer for each position's first use, when the receiver has given none
  // back yet.
  std::array<uint8_t, Fifo::kStagingDepth> free_ = {};
  uint8_t spare_ = 0;
};

}  // namespace coterie::cpu::shm

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_SHM_STAGING_BUFFERS_H_
