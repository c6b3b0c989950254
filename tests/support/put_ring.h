// Symmetric memory and signals with which each rank of a test puts to the next.
#ifndef COTERIE_TESTS_SUPPORT_PUT_RING_H_
#define COTERIE_TESTS_SUPPORT_PUT_RING_H_

#include <cstddef>
#include <cstdint>

#include "tests/support/symmetric.h"

namespace coterie::test {

// Bytes that differ with the seed, the rank and the position.
Bytes PutPattern(uint64_t seed, int rank, size_t size);

// Collective.
client::Signals MakeSignals(const Rank& rank, int32_t num_signals);

struct PutRing {
  static constexpr int32_t kNumSignals = 3;

  // Collective. The memory starts as zeros.
  PutRing(const Rank& own_rank, size_t size);

  // The arguments of calls on the rank's own stream. Puts and signals go to the
  // next rank, and a wait is for one raise by the previous rank.
  Coterie_Communicator_Put_Args PutArgs(Coterie_ConstBuffer bytes,
                                        uint64_t offset,
                                        int32_t signal = 0) const;
  Coterie_Communicator_Signal_Args SignalArgs(int32_t signal = 0) const;
  Coterie_Communicator_WaitSignal_Args WaitArgs(int32_t signal = 0) const;

  Coterie_KernelSignals KernelSignals() const;
  // Waits for the rank's own stream, and returns all of this rank's memory.
  Bytes Contents() const {
    return Read(rank, buffer.range.data, buffer.range.size);
  }

  const Rank& rank;
  const int32_t next = (rank.index() + 1) % rank.size();
  const int32_t previous = (rank.index() + rank.size() - 1) % rank.size();
  const SharedBuffer buffer;
  client::SymmetricMemory memory;
  client::Signals signals;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_PUT_RING_H_
