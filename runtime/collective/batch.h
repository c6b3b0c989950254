// A batch: one call or one group of calls, after validation. It is all that a
// backend sees of those calls.
#ifndef COTERIE_RUNTIME_COLLECTIVE_BATCH_H_
#define COTERIE_RUNTIME_COLLECTIVE_BATCH_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime/base/deadline.h"
#include "runtime/base/unshared_vector.h"
#include "runtime/collective/one_sided.h"
#include "runtime/collective/rms_norm.h"
#include "runtime/collective/signature.h"
#include "runtime/collective/symmetric_memory.h"
#include "runtime/collective/thunk_label.h"

namespace coterie {

// An operation that every rank takes part in.
struct Collective {
  // The address, in this process, of the call's send or receive buffer on
  // `rank`. That buffer must be symmetric: the signature must have a placement
  // for it.
  std::byte* SendOn(int rank) const {
    return send_window->peers[rank] + signature.send.offset();
  }
  std::byte* RecvOn(int rank) const {
    return recv_window->peers[rank] + signature.recv.offset();
  }

  Signature signature;
  // The caller's buffers. A buffer that this rank does not use is null.
  // CollectiveView says which bytes go where.
  //
  // If the caller gave a list of blocks instead of a buffer, the blocks are in
  // Lists, and the pointer serves only to locate them in symmetric memory. It
  // is the start of the first block that has data, provided that the blocks are
  // contiguous and the rank has registered some symmetric memory. Otherwise it
  // is null, as it always is unless the operation CanBeSymmetric.
  const std::byte* send;
  std::byte* recv;
  // For a call with lists: the index of its first entry in Lists::blocks, or in
  // Lists::transfers for an uneven all-to-all. For a call that Normalizes: its
  // index in Lists::norms.
  uint64_t first_entry : 56;
  // The Algorithm::id that AlgorithmTable::Choose has picked, or 0 before that.
  // The choice stays with the call, so that no later step chooses again. The
  // field is mutable because backends get the batch as a constant.
  mutable uint64_t algorithm_id : 8;
  size_t longest_block;  // In bytes, if the operation has a list of blocks.
  // The registered ranges (windows) that hold the buffers, or null if the
  // signature has no placement for the buffer. They stay alive until the launch
  // has ended.
  const SymmetricMemory* send_window;
  const SymmetricMemory* recv_window;
};
static_assert(sizeof(Collective) <= 80,
              "GCC zeroes a larger struct with a slow string instruction");

// A range of bytes in a caller's buffer.
struct ByteSpan {
  // Up to `length` bytes from `offset` on. Past the end, the result is empty.
  ByteSpan Part(size_t offset, size_t length) const {
    if (offset >= size) return {};
    return {data + offset, std::min(length, size - offset)};
  }

  std::byte* data;
  size_t size;
};

// The blocks that a rank exchanges with one other rank.
struct BlockPair {
  ByteSpan send;  // Only read.
  ByteSpan recv;
};

// A send to another rank, or a receive from one.
struct Transfer {
  Signature signature;
  int peer;
  bool is_send;
  std::byte* data;  // A send only reads it.
};

// What a batch's collectives have beyond two buffers, such as lists of blocks,
// one call after another. Collective::first_entry says where a call's entries
// begin.
struct Lists {
  UnsharedVector<BlockPair> blocks;  // One entry for each rank of a call.
  // An uneven all-to-all has no entries in `blocks`. It has a send and a
  // receive here for each other rank.
  UnsharedVector<Transfer> transfers;
  UnsharedVector<RmsNorm> norms;  // One entry for each call that Normalizes.
};

// A copy within a rank. With a null `from`, it writes zeros.
struct LocalCopy {
  const std::byte* from;
  std::byte* to;
  size_t size;
};

// One call or one group, checked and lowered to what backends implement. Its
// collectives run first, then all its transfers together, then its copies. Its
// one-sided calls come after the transfers, and are independent of the copies.
// Batches are reused, so that launching allocates nothing.
struct Batch {
  static constexpr size_t kUsualSize = 8;

  Batch() {
    collectives.reserve(kUsualSize);
    lists.blocks.reserve(kUsualSize);
    lists.transfers.reserve(2 * kUsualSize);
    lists.norms.reserve(1);
    transfers.reserve(kUsualSize);
    copies.reserve(kUsualSize);
    one_sided.reserve(2);
  }

  UnsharedVector<Collective> collectives;
  Lists lists;
  UnsharedVector<Transfer> transfers;
  UnsharedVector<LocalCopy> copies;
  // The puts and signals in the caller's order, and then the waits.
  UnsharedVector<OneSided> one_sided;
  // Memory that a program's local copies have filled with data from other
  // ranks, in this batch or an earlier batch. Its contents are right only if
  // this batch succeeds, so a failure must poison it (fill it with all-one
  // bits) along with the batch's own outputs.
  UnsharedVector<ByteSpan> dependent_outputs;

  // How long each wait of this batch may last: the clique's timeout when the
  // batch was launched.
  Duration timeout = kForever;
  // The step of a program that launches this batch, if any.
  ThunkLabel thunk;
  // What a CUDA graph that captures this batch must keep alive. It may be null,
  // and is valid only during the launch.
  const Resources* resources = nullptr;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_BATCH_H_
