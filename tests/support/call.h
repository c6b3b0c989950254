// A collective call, described in terms that all ranks share.
#ifndef COTERIE_TESTS_SUPPORT_CALL_H_
#define COTERIE_TESTS_SUPPORT_CALL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "coterie/coterie.h"
#include "tests/support/rank.h"

namespace coterie::test {

enum class Operation : uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kAllToAll,
  kPermute,   // Each rank sends to the next, in a ring.
  kSendRecv,  // The same, as a group of a Send and a Recv.
  kReduce,
  kBarrier,
  kAllGatherV,
  kReduceScatterV,
  kAllToAllV,
  kGather,
  kScatter,
};

// Those that use all of both buffers on every rank.
inline const std::vector<Operation> kEvenOperations = {
    Operation::kAllReduce, Operation::kAllGather, Operation::kReduceScatter,
    Operation::kBroadcast, Operation::kAllToAll,  Operation::kPermute,
    Operation::kSendRecv};

inline const std::vector<Operation> kAllOperations = {
    Operation::kAllReduce,      Operation::kAllGather,
    Operation::kReduceScatter,  Operation::kBroadcast,
    Operation::kAllToAll,       Operation::kPermute,
    Operation::kSendRecv,       Operation::kReduce,
    Operation::kBarrier,        Operation::kAllGatherV,
    Operation::kReduceScatterV, Operation::kAllToAllV,
    Operation::kGather,         Operation::kScatter};

inline constexpr std::array<Coterie_Reduction, 5> kArithmeticReductions = {
    COTERIE_REDUCTION_SUM, COTERIE_REDUCTION_PRODUCT, COTERIE_REDUCTION_MIN,
    COTERIE_REDUCTION_MAX, COTERIE_REDUCTION_AVERAGE};
inline constexpr std::array<Coterie_Reduction, 3> kBitwiseReductions = {
    COTERIE_REDUCTION_AND, COTERIE_REDUCTION_OR, COTERIE_REDUCTION_XOR};

bool Reduces(Operation operation);
bool CanRunInPlace(Operation operation);

// Each buffer has room for this many blocks of `count` elements.
int SendBlocks(Operation operation, int num_ranks);
int RecvBlocks(Operation operation, int num_ranks);

struct Call {
  std::string Describe() const;

  // The elements in a block of the buffers of `rank`. Uneven counts range from
  // none to `count`, in a pattern that `root` shifts.
  size_t SendCount(int rank, int block) const;
  size_t RecvCount(int rank, int block) const;

  Operation operation = Operation::kAllReduce;
  Coterie_ElementType type = COTERIE_TYPE_F32;
  Coterie_Reduction reduction = COTERIE_REDUCTION_SUM;
  size_t count = 0;
  int root = 0;
  bool in_place = false;
  // Aligns buffers only as far as the ABI demands, and unless they are
  // symmetric, differently on each rank.
  bool misaligned = false;
  // Uses inputs whose reduction is the same in any order.
  bool any_order = false;
};

// Makes this rank's part of `call`, on buffers whose blocks are packed.
// It allocates nothing, so that a test can count what the plugin allocates.
void Submit(const Rank& rank, const Call& call, Coterie_ConstBuffer send,
            Coterie_Buffer recv, Coterie_Launch launch);

void BeginGroup(const Rank& rank);
void EndGroup(const Rank& rank, Coterie_Communicator_EndGroup_Args args = {});

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_CALL_H_
