// Lists of calls for sweeps, each varying one thing.
#ifndef COTERIE_TESTS_CONFORMANCE_CALL_LISTS_H_
#define COTERIE_TESTS_CONFORMANCE_CALL_LISTS_H_

#include <cstddef>
#include <vector>

#include "tests/support/call.h"
#include "tests/support/rank.h"

namespace coterie::test {

// Several vectors of any width, then a tail, for any type and rank count.
inline constexpr size_t kAwkwardCount = 709;

// Each type and reduction, for those of `operations` that reduce.
std::vector<Call> EveryReduction(const std::vector<Operation>& operations);

// Each type, for those that do not.
std::vector<Call> EveryMove(const Rank& rank,
                            const std::vector<Operation>& operations);

// Thresholds between algorithms, and the sizes of chunks, are powers of two.
std::vector<Call> AroundPowersOfTwo(const Rank& rank,
                                    const std::vector<Operation>& operations);

// In place, misaligned, and both.
std::vector<Call> EveryPlacement(const Rank& rank,
                                 const std::vector<Operation>& operations);

// A call that takes the target several chunks or rounds.
Call LargeCall(const Rank& rank, Operation operation);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_CONFORMANCE_CALL_LISTS_H_
