// Every operation, over types, reductions, sizes, placements and algorithms.
#include <string>
#include <vector>

#include "coterie/coterie.h"
#include "tests/conformance/call_lists.h"
#include "tests/conformance/sweep.h"
#include "tests/support/call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/trial.h"

namespace coterie::test {
namespace {

RANK_TEST(ReducesEveryTypeInEveryWay, kEveryTarget) {
  Sweep(rank, EveryReduction(OfferedOperations(rank)));
}

RANK_TEST(MovesEveryTypeBitForBit, kEveryTarget) {
  Sweep(rank, EveryMove(rank, OfferedOperations(rank)));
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
  RequireEqual(rank.LastAlgorithm(),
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
