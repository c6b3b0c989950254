#ifndef COTERIE_RUNTIME_CLIQUE_SPLIT_H_
#define COTERIE_RUNTIME_CLIQUE_SPLIT_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/clique/clique.h"

namespace coterie {

// InvalidArgument that names `field`, unless the keys' devices are the parent's
// and none is in two.
absl::Status CheckDisjointSubsets(const char* field, const CliqueKey& parent,
                                  const std::vector<CliqueKey>& keys);

// Collective on `parent`, whose members all give the same `keys`; their local
// ranks do not matter. Gives a clique for each key that has a device of this
// member, and null for the others. It succeeds on all members or on none.
//
// `kept` has for each key what this member already holds of it, or null. That
// is given back if all its ranks hold the very same, which they learn together.
absl::StatusOr<std::vector<std::shared_ptr<Clique>>> Split(
    Clique& parent, const std::vector<CliqueKey>& keys,
    std::vector<std::shared_ptr<Clique>> kept);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_SPLIT_H_
