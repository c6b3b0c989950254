// Every operation, over types, reductions, sizes, placements and algorithms.
#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "clients/common/api.h"
#include "coterie/coterie.h"
#include "tests/conformance/sweep.h"
#include "tests/support/call.h"
#include "tests/support/element_type.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/trial.h"

namespace coterie::test {
namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;

// Several vectors of any width, then a tail, for any type and rank count.
constexpr size_t kAwkwardCount = 709;

// One type of each size.
constexpr std::array<Coterie_ElementType, 5> kSampleTypes = {
    COTERIE_TYPE_U8, COTERIE_TYPE_BF16, COTERIE_TYPE_F32, COTERIE_TYPE_S64,
    COTERIE_TYPE_C128};

int MostBlocks(const Rank& rank, Operation operation) {
  return std::max(SendBlocks(operation, rank.size()),
                  RecvBlocks(operation, rank.size()));
}

// The size of a block that takes the target several chunks or rounds.
size_t SeveralChunks(const Rank& rank, Operation operation) {
  // The other operations go to NCCL whole.
  const bool has_kernel =
      Reduces(operation) || operation == Operation::kAllGather;
  if (rank.target().on_real_gpu() && has_kernel) {
    return std::min(40 * kMiB, 80 * kMiB / MostBlocks(rank, operation));
  }
  // An all-reduce on `host` gives each rank a chunk of its own to reduce.
  const bool is_sliced =
      operation == Operation::kAllReduce && !rank.target().on_gpu();
  return 520 * kKiB * (is_sliced ? rank.size() : 1);
}

std::vector<Call> EveryReduction(const std::vector<Operation>& operations) {
  std::vector<Call> calls;
  for (const Operation operation : operations) {
    if (!Reduces(operation)) continue;
    for (const ElementType& type : AllTypes()) {
      for (const Coterie_Reduction reduction : kAllReductions) {
        if (!type.Has(reduction)) continue;
        calls.push_back({operation, type.id, reduction, kAwkwardCount});
      }
    }
  }
  return calls;
}

// Thresholds between algorithms, and the sizes of chunks, are powers of two.
std::vector<Call> AroundPowersOfTwo(const Rank& rank,
                                    const std::vector<Operation>& operations) {
  const size_t largest_buffer =
      rank.target().on_real_gpu() ? 4 * kMiB : 512 * kKiB;
  std::vector<Call> calls;
  for (const Operation operation : operations) {
    for (size_t size = 2, step = 0;
         size * MostBlocks(rank, operation) <= largest_buffer;
         size *= 2, ++step) {
      const Coterie_ElementType type = kSampleTypes[step % kSampleTypes.size()];
      const size_t count = std::max<size_t>(size / TypeOf(type).size(), 2);
      for (const size_t nearby : {count - 1, count, count + 1}) {
        calls.push_back({.operation = operation,
                         .type = type,
                         .count = nearby,
                         .root = static_cast<int>(nearby % rank.size())});
      }
    }
  }
  return calls;
}

std::vector<Call> EveryPlacement(const Rank& rank,
                                 const std::vector<Operation>& operations) {
  std::vector<Call> calls;
  for (const Operation operation : operations) {
    for (const Coterie_ElementType type : kSampleTypes) {
      for (const size_t size : {size_t{100}, 70 * kKiB}) {
        Call call = {.operation = operation,
                     .type = type,
                     .count = size / TypeOf(type).size() + 1,
                     .root = rank.size() - 1,
                     .misaligned = true};
        calls.push_back(call);
        if (!CanRunInPlace(operation)) continue;
        call.in_place = true;
        calls.push_back(call);
        call.misaligned = false;
        calls.push_back(call);
      }
    }
  }
  return calls;
}

Call LargeCall(const Rank& rank, Operation operation) {
  return {.operation = operation,
          .count = SeveralChunks(rank, operation) / sizeof(float) + 3,
          .root = rank.size() / 2};
}

RANK_TEST(ReducesEveryTypeInEveryWay, kEveryTarget) {
  Sweep(rank, EveryReduction(OfferedOperations(rank)));
}

RANK_TEST(MovesEveryTypeBitForBit, kEveryTarget) {
  std::vector<Call> calls;
  for (const Operation operation : OfferedOperations(rank)) {
    if (Reduces(operation)) continue;
    for (const ElementType& type : AllTypes()) {
      calls.push_back({.operation = operation,
                       .type = type.id,
                       .count = kAwkwardCount,
                       .root = type.id % rank.size()});
    }
  }
  Sweep(rank, calls);
}

RANK_TEST(AcceptsCountZero, kEveryTarget) {
  for (const Operation operation : OfferedOperations(rank)) {
    const Call empty = {.operation = operation, .count = 0};
    Submit(rank, empty, {}, {}, rank.device().launch());
    Check(rank, empty);
  }
  Check(rank, {.count = 1});
}

RANK_TEST(HandlesSizesAroundPowersOfTwo, kEveryTarget) {
  Sweep(rank, AroundPowersOfTwo(rank, OfferedOperations(rank)));
}

RANK_TEST(WorksInPlaceAndMisaligned, kEveryTarget) {
  Sweep(rank, EveryPlacement(rank, OfferedOperations(rank)));
}

RANK_TEST(SpansSeveralChunks, kEveryTarget) {
  Check(rank, LargeCall(rank, Operation::kAllReduce));
  std::vector<Call> calls;
  for (const Operation operation : OfferedOperations(rank)) {
    Call call = LargeCall(rank, operation);
    if (operation != Operation::kAllReduce) calls.push_back(call);
    call.in_place = call.misaligned = true;
    if (CanRunInPlace(operation)) calls.push_back(call);
  }
  Sweep(rank, calls);
}

RANK_TEST(RefusesWhatItLacksAndCarriesOn,
          target.backend == "peer" || target.backend == "cuda") {
  for (const Operation operation : kAllOperations) {
    if (Offers(rank, operation)) continue;
    const Trial trial(rank, {.operation = operation, .count = 8});
    RequireError(COTERIE_CODE_UNIMPLEMENTED, {}, [&] { trial.Launch(); });
    trial.VerifyUntouched();
  }
  Check(rank, {.count = 8});
}

// A forced algorithm must be right at the sizes it is not meant for, too.
void CheckAlgorithm(Rank& rank, const std::string& algorithm) {
  rank.Rejoin({{"algorithm", algorithm}});
  Check(rank, {.count = kAwkwardCount});
  RequireEqual(
      client::Communicator_GetInfo({.communicator = rank.communicator()})
          .last_algorithm,
      Cat(rank.target().backend, "/", algorithm));

  const std::vector<Operation> all_reduce = {Operation::kAllReduce};
  const std::vector<Operation> both = {Operation::kAllReduce,
                                       Operation::kAllGather};
  Sweep(rank, EveryReduction(all_reduce));
  Sweep(rank, AroundPowersOfTwo(rank, all_reduce));
  Sweep(rank, EveryPlacement(rank, both));
  Check(rank, LargeCall(rank, Operation::kAllReduce));
}

bool HasAlgorithms(const Target& target) {
  return !target.may_use_nccl() && target.num_ranks > 1;
}

RANK_TEST(ForcedPackets, HasAlgorithms(target) && target.on_gpu()) {
  CheckAlgorithm(rank, "packets");
}

RANK_TEST(ForcedOneShot, HasAlgorithms(target)) {
  CheckAlgorithm(rank, "one_shot");
}

RANK_TEST(ForcedTwoShot, HasAlgorithms(target)) {
  CheckAlgorithm(rank, "two_shot");
}

}  // namespace
}  // namespace coterie::test
