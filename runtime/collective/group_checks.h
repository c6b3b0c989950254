// The check that the calls of a group are independent.
#ifndef COTERIE_RUNTIME_COLLECTIVE_GROUP_CHECKS_H_
#define COTERIE_RUNTIME_COLLECTIVE_GROUP_CHECKS_H_

#include "absl/status/status.h"
#include "runtime/base/unshared_vector.h"
#include "runtime/collective/argument_checks.h"
#include "runtime/collective/batch.h"

namespace coterie {

// Returns InvalidArgument if one of a group's calls reads what another writes.
// The calls may run in any order or side by side, so the result would be left
// to chance. `scratch` is reused so that a warm check allocates nothing.
absl::Status CheckCallsAreIndependent(const Batch& batch, int rank,
                                      int num_ranks,
                                      UnsharedVector<Extent>& scratch);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_GROUP_CHECKS_H_
