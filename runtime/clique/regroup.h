#ifndef COTERIE_RUNTIME_CLIQUE_REGROUP_H_
#define COTERIE_RUNTIME_CLIQUE_REGROUP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>

#include "absl/status/statusor.h"
#include "runtime/clique/clique.h"

namespace coterie {

// Collective among the members of `old` that are left. Poisons it, and forms a
// clique of their ranks. coterie.h has the contract.
absl::StatusOr<std::shared_ptr<Clique>> Regroup(
    Clique& old, const std::set<int>& excluded_ranks,
    std::optional<uint64_t> incarnation);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_REGROUP_H_
