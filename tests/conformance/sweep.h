// Runs long lists of calls in the time that a target can afford.
#ifndef COTERIE_TESTS_CONFORMANCE_SWEEP_H_
#define COTERIE_TESTS_CONFORMANCE_SWEEP_H_

#include <vector>

#include "tests/support/call.h"
#include "tests/support/rank.h"

namespace coterie::test {

// Collective. Checks `calls`, or where time is short an even sample of them,
// which differs from one rank count to the next. COTERIE_TEST_EXHAUSTIVE=1
// checks all of them everywhere.
void Sweep(Rank& rank, const std::vector<Call>& calls);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_CONFORMANCE_SWEEP_H_
