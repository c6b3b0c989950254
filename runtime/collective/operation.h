// The table of operations. Code asks this table about an operation's
// properties, instead of comparing against enumerators, so that a new operation
// is one new row. Kernels include this header too.
#ifndef COTERIE_RUNTIME_COLLECTIVE_OPERATION_H_
#define COTERIE_RUNTIME_COLLECTIVE_OPERATION_H_

#include <cstddef>
#include <cstdint>
#include <iterator>

namespace coterie {

// These numbers travel between ranks. Zero means no operation.
enum class Operation : uint16_t {
  kAllReduce = 1,
  kBroadcast,
  kReduceScatter,
  kAllGather,
  kAllToAll,
  kReduce,
  kBarrier,
  kAllGatherV,
  kReduceScatterV,
  kAllToAllV,
  kTransfer,  // A send, or the receive that matches it.
  kGather,
  kScatter,
  kAllReduceRmsNorm,
};

// How a rank's send or receive buffer divides into blocks. A block is the data
// that passes from one rank to another.
enum class Layout : uint8_t {
  kNone,         // There are no blocks.
  kOneBlock,     // One block, which goes to or is reduced from every rank.
  kPerRank,      // A different block for each rank.
  kOnRootOnly,   // Like kOneBlock on the root, and unused on other ranks.
  kToOrFromRoot  // One block, which is exchanged with the root alone.
};

// Who knows the sizes of an operation's blocks.
enum class Counts : uint8_t {
  kEqual,   // All blocks have one count, which every rank passes.
  kShared,  // The counts differ by rank, and every rank passes all of them.
  // Only a block's sender and receiver know its size, so the data moves as
  // sends and receives. Such an operation is called pairwise.
  kPairwise
};

struct OperationInfo {
  Operation value;
  const char* name;  // As errors, flight records and tuning files spell it.
  Layout send = Layout::kNone;
  Layout recv = Layout::kNone;
  Counts counts = Counts::kEqual;
  bool reduces = false;
  bool has_root = false;
  // Whether the caller gives a pointer for each block, instead of one buffer
  // with the blocks in rank order.
  bool has_block_list = false;
  // Whether each rank goes on to normalize the rows of its result. The call
  // then has an RmsNorm, and its receive buffer is the new residual.
  bool normalizes = false;
};

inline constexpr OperationInfo kOperations[] = {
    {.value = Operation::kAllReduce,
     .name = "all_reduce",
     .send = Layout::kOneBlock,
     .recv = Layout::kOneBlock,
     .reduces = true},
    {.value = Operation::kBroadcast,
     .name = "broadcast",
     .send = Layout::kOnRootOnly,
     .recv = Layout::kToOrFromRoot,
     .has_root = true},
    {.value = Operation::kReduceScatter,
     .name = "reduce_scatter",
     .send = Layout::kPerRank,
     .recv = Layout::kOneBlock,
     .reduces = true},
    {.value = Operation::kAllGather,
     .name = "all_gather",
     .send = Layout::kOneBlock,
     .recv = Layout::kPerRank},
    {.value = Operation::kAllToAll,
     .name = "all_to_all",
     .send = Layout::kPerRank,
     .recv = Layout::kPerRank,
     .has_block_list = true},
    {.value = Operation::kReduce,
     .name = "reduce",
     .send = Layout::kToOrFromRoot,
     .recv = Layout::kOnRootOnly,
     .reduces = true,
     .has_root = true},
    {.value = Operation::kBarrier, .name = "barrier"},
    {.value = Operation::kAllGatherV,
     .name = "all_gather_v",
     .send = Layout::kOneBlock,
     .recv = Layout::kPerRank,
     .counts = Counts::kShared,
     .has_block_list = true},
    {.value = Operation::kReduceScatterV,
     .name = "reduce_scatter_v",
     .send = Layout::kPerRank,
     .recv = Layout::kOneBlock,
     .counts = Counts::kShared,
     .reduces = true,
     .has_block_list = true},
    {.value = Operation::kAllToAllV,
     .name = "all_to_all_v",
     .counts = Counts::kPairwise},
    {.value = Operation::kTransfer,
     .name = "send_recv",
     .counts = Counts::kPairwise},
    // These two are all-to-alls whose blocks are empty, except for those to the
    // root in a gather and those from the root in a scatter.
    {.value = Operation::kGather,
     .name = "gather",
     .send = Layout::kPerRank,
     .recv = Layout::kPerRank,
     .has_root = true,
     .has_block_list = true},
    {.value = Operation::kScatter,
     .name = "scatter",
     .send = Layout::kPerRank,
     .recv = Layout::kPerRank,
     .has_root = true,
     .has_block_list = true},
    {.value = Operation::kAllReduceRmsNorm,
     .name = "all_reduce_rms_norm",
     .send = Layout::kOneBlock,
     .recv = Layout::kOneBlock,
     .reduces = true,
     .normalizes = true},
};
inline constexpr size_t kNumOperations = std::size(kOperations);
inline constexpr OperationInfo kUnknownOperation = {.name = "unknown"};

// The operation's row in kOperations.
constexpr size_t IndexOf(Operation operation) {
  return static_cast<size_t>(operation) - 1;
}

constexpr bool AreOperationsInOrder() {
  for (size_t row = 0; row < kNumOperations; ++row) {
    if (IndexOf(kOperations[row].value) != row) return false;
  }
  return true;
}
static_assert(AreOperationsInOrder());

// Returns the operation's row, or kUnknownOperation. It accepts any value,
// since another process may have written it.
constexpr const OperationInfo& InfoOf(Operation operation) {
  const size_t row = IndexOf(operation);
  return row < kNumOperations ? kOperations[row] : kUnknownOperation;
}

constexpr const char* NameOf(Operation operation) {
  return InfoOf(operation).name;
}
constexpr bool Reduces(Operation operation) {
  return InfoOf(operation).reduces;
}
constexpr bool HasRoot(Operation operation) {
  return InfoOf(operation).has_root;
}
constexpr bool HasBlockList(Operation operation) {
  return InfoOf(operation).has_block_list;
}
constexpr bool Normalizes(Operation operation) {
  return InfoOf(operation).normalizes;
}
// Whether the blocks' counts differ by rank, and every rank knows all of them.
constexpr bool HasSharedCounts(Operation operation) {
  return InfoOf(operation).counts == Counts::kShared;
}
// Whether only each sender and its receiver know the sizes, as in a send, a
// receive or an uneven all-to-all.
constexpr bool IsPairwise(Operation operation) {
  return InfoOf(operation).counts == Counts::kPairwise;
}

// Whether the ranks can work on each other's buffers in symmetric memory. For
// that each rank must know where the others' blocks lie, which it cannot if
// only a pair knows a block's size, or if only the root has a list of blocks.
constexpr bool CanBeSymmetric(Operation operation) {
  return !IsPairwise(operation) &&
         !(HasRoot(operation) && HasBlockList(operation));
}

// Whether a rank sends a different block to each rank.
constexpr bool Scatters(Operation operation) {
  return InfoOf(operation).send == Layout::kPerRank;
}

// Whether a rank keeps a separate block from each rank.
constexpr bool Gathers(Operation operation) {
  return InfoOf(operation).recv == Layout::kPerRank;
}

// Whether every rank ends with the same output, as in an all-reduce, an
// all-gather or a broadcast.
constexpr bool ReplicatesOutput(Operation operation) {
  const Layout send = InfoOf(operation).send;
  return send == Layout::kOneBlock || send == Layout::kOnRootOnly;
}

// Whether one result is reduced from the ranks' whole inputs, as in an
// all-reduce or a reduce.
constexpr bool ReducesWholeInputs(Operation operation) {
  return Reduces(operation) && !Scatters(operation);
}

// Whether every rank gets the same reduced result.
constexpr bool ReducesToAll(Operation operation) {
  return Reduces(operation) && ReplicatesOutput(operation);
}

// Whether, in symmetric memory, the other ranks read a rank's input, and
// whether they write its output.
constexpr bool PeersReadInput(Operation operation) {
  return Reduces(operation) || Scatters(operation);
}
constexpr bool PeersWriteOutput(Operation operation) {
  return !PeersReadInput(operation) ||
         (ReplicatesOutput(operation) && !Normalizes(operation));
}

// Whether the operation only synchronizes the ranks.
constexpr bool MovesNoData(Operation operation) {
  return InfoOf(operation).send == Layout::kNone && !IsPairwise(operation);
}

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_OPERATION_H_
