// What every reduction must give, as plain scalar code written from the
// specification. It shares nothing with the plugin.
#ifndef COTERIE_TESTS_SUPPORT_REFERENCE_H_
#define COTERIE_TESTS_SUPPORT_REFERENCE_H_

#include <vector>

#include "coterie/coterie.h"
#include "tests/support/element_type.h"

namespace coterie::test {

// `inputs` holds each rank's elements, in rank order. Needs the default
// floating-point mode.
Bytes Reduce(const ElementType& type, Coterie_Reduction reduction,
             const std::vector<Bytes>& inputs);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_REFERENCE_H_
