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
};

inline constexpr std::array kAllOperations = {
    Operation::kAllReduce, Operation::kAllGather, Operation::kReduceScatter,
    Operation::kBroadcast, Operation::kAllToAll,  Operation::kPermute,
    Operation::kSendRecv};

inline constexpr std::array<Coterie_Reduction, 5> kAllReductions = {
    COTERIE_REDUCTION_SUM, COTERIE_REDUCTION_PRODUCT, COTERIE_REDUCTION_MIN,
    COTERIE_REDUCTION_MAX, COTERIE_REDUCTION_AVERAGE};

bool Reduces(Operation operation);
bool CanRunInPlace(Operation operation);

// The blocks of `count` elements in each buffer.
int SendBlocks(Operation operation, int num_ranks);
int RecvBlocks(Operation operation, int num_ranks);

// Whether the rank's clique must offer `operation`.
bool Offers(const Rank& rank, Operation operation);
std::vector<Operation> OfferedOperations(const Rank& rank);
void SkipUnlessOffered(const Rank& rank, Operation operation);

struct Call {
  std::string Describe() const;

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

// Makes this rank's part of `call`, on buffers whose blocks are contiguous.
// It allocates nothing, so that a test can count what the plugin allocates.
void Submit(const Rank& rank, const Call& call, Coterie_ConstBuffer send,
            Coterie_Buffer recv, Coterie_Launch launch);

void BeginGroup(const Rank& rank);
void EndGroup(const Rank& rank, Coterie_Communicator_EndGroup_Args args = {});

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_CALL_H_
