// Test data as a pure function of a seed, so that each rank can work out what
// the others sent, even from another process.
#ifndef COTERIE_TESTS_SUPPORT_INPUTS_H_
#define COTERIE_TESTS_SUPPORT_INPUTS_H_

#include <cstddef>
#include <cstdint>

#include "coterie/coterie.h"
#include "tests/support/element_type.h"

namespace coterie::test {

// Mixes two numbers into 64 bits that look random.
uint64_t Hash(uint64_t a, uint64_t b);

// `count` elements for each rank. Floats include both zeros, subnormals,
// infinities, NaNs, and values that overflow or tie when reduced.
//
// The data repeats every thousand or so elements, which makes the reference
// cheap at any size. The period is prime, so a misplaced chunk still shows.
struct Inputs {
  Bytes Of(int rank) const;

  // The reference's reduction over all ranks.
  Bytes Reduced() const;

  Coterie_ElementType type = COTERIE_TYPE_U8;
  size_t count = 0;
  uint64_t seed = 0;
  int num_ranks = 1;
  Coterie_Reduction reduction = COTERIE_REDUCTION_SUM;
  // Keeps floats to small integers, for which `reduction` is exact in any order
  // and with a rounding after every step.
  bool any_order = false;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_INPUTS_H_
