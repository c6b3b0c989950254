#include "tests/conformance/sweep.h"

#include <algorithm>
#include <cstddef>

#include "tests/support/checked_call.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {
namespace {

// One call in this many is checked.
size_t Thinning(const Target& target) {
  if (IsSet("COTERIE_TEST_EXHAUSTIVE")) return 1;
  // The work of a call grows with the square of the rank count.
  const size_t num_ranks = target.num_ranks;
  if (target.on_real_gpu()) {
    // Processes take turns on a shared GPU, at milliseconds for each call.
    const size_t for_ranks = num_ranks > 8 ? 12 : num_ranks > 3 ? 3 : 1;
    return for_ranks * (target.processes ? 4 : 1);
  }
  if (kSanitized) return target.processes ? 12 : 6;
  // Three threads make every call on each backend, and two threads on the
  // backends with algorithms for a pair. The rest repeat those code paths.
  if (num_ranks > 3) return 2 * num_ranks;
  const bool is_whole =
      !target.processes && (num_ranks == 3 || !target.may_use_nccl());
  return is_whole ? 1 : 4;
}

}  // namespace

void Sweep(Rank& rank, const std::vector<Call>& calls) {
  REQUIRE(!calls.empty());
  const size_t thinning = Thinning(rank.target());
  for (size_t first = 0; first < calls.size(); first += thinning) {
    // A fixed stride could fall in step with the loops that made the list.
    const size_t choices = std::min(thinning, calls.size() - first);
    Check(rank, calls[first + rank.NextSeed() % choices]);
  }
}

}  // namespace coterie::test
