#ifndef COTERIE_TESTS_PROGRAM_RANDOM_SPEC_H_
#define COTERIE_TESTS_PROGRAM_RANDOM_SPEC_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tests/support/program_spec.h"

namespace coterie::test {

struct Recipe {
  uint64_t seed = 0;
  int num_devices = 1;
  int num_steps = 12;
  // Otherwise no step disturbs a collective in flight.
  bool may_have_hazards = false;
  // Such thunks need all the devices on one machine.
  bool may_have_metadata = true;
};

struct RandomSpec {
  ProgramSpec spec;
  // The first step that disturbs a collective in flight.
  std::optional<size_t> first_hazard;
};

// Its results do not depend on the order of reduction, and its calls are named
// "copy". Only metadata thunks write the last allocation.
RandomSpec MakeRandomSpec(const Recipe& recipe);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_PROGRAM_RANDOM_SPEC_H_
