// The host backend's collectives, as sequences of rounds.
#ifndef COTERIE_RUNTIME_BACKENDS_HOST_COLLECTIVES_H_
#define COTERIE_RUNTIME_BACKENDS_HOST_COLLECTIVES_H_

#include "absl/status/status.h"
#include "runtime/backends/host/rounds.h"
#include "runtime/core/batch.h"
#include "runtime/core/options.h"

namespace coterie::host {

// kOneShot, kTwoShot or kDirect, from what all ranks share.
Algorithm ChooseAlgorithm(const Signature& signature, int num_ranks,
                          Algorithm preferred);

absl::Status RunCollective(Rounds& rounds, const Collective& call,
                           const Batch& batch, Algorithm algorithm);

}  // namespace coterie::host

#endif  // COTERIE_RUNTIME_BACKENDS_HOST_COLLECTIVES_H_
