#ifndef COTERIE_RUNTIME_CORE_BATCH_H_
#define COTERIE_RUNTIME_CORE_BATCH_H_

#include <cstddef>
#include <vector>

#include "runtime/core/signature.h"
#include "runtime/core/symmetric_memory.h"
#include "runtime/core/thunk_label.h"

namespace coterie {

// An operation that every rank takes part in.
struct Collective {
  // The same buffer on any rank, if the signature has a placement for it.
  std::byte* SendOn(int rank) const {
    return send_window->peers[rank] + signature.send.offset();
  }
  std::byte* RecvOn(int rank) const {
    return recv_window->peers[rank] + signature.recv.offset();
  }

  Signature signature;
  const std::byte* send;  // Null on the receivers of a broadcast.
  std::byte* recv;
  // An all-to-all has instead one of Batch::blocks for each rank, from here on.
  size_t first_block;
  // They last until the launch has ended.
  const SymmetricMemory* send_window;
  const SymmetricMemory* recv_window;
};

struct BlockPair {
  const std::byte* send;
  std::byte* recv;
};

// A send to another rank, or a receive from one.
struct Transfer {
  Signature signature;
  int peer;
  bool is_send;
  std::byte* data;  // A send only reads it.
};

// A copy within a rank. With a null `from`, it writes zeros.
struct LocalCopy {
  const std::byte* from;
  std::byte* to;
  size_t size;
};

// One call or one group, checked and reduced to what backends implement: its
// collectives run in order, then its transfers together, then its copies.
// Batches are reused, so that launching allocates nothing.
struct Batch {
  Batch() {
    constexpr size_t kUsualSize = 8;
    collectives.reserve(kUsualSize);
    blocks.reserve(kUsualSize);
    transfers.reserve(kUsualSize);
    copies.reserve(kUsualSize);
  }

  std::vector<Collective> collectives;
  std::vector<BlockPair> blocks;
  std::vector<Transfer> transfers;
  std::vector<LocalCopy> copies;

  ThunkLabel thunk;
  // Optional, and valid only during the launch: what a graph of it must keep.
  const Resources* resources = nullptr;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CORE_BATCH_H_
