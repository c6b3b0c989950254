// The callback that tells a client of failed work on a GPU.
#ifndef COTERIE_RUNTIME_CLIQUE_FAILURE_CALLBACK_H_
#define COTERIE_RUNTIME_CLIQUE_FAILURE_CALLBACK_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"

namespace coterie {

// Describes one local rank's failed work, whose stream is held until the
// callback returns. Coterie_Failure_Args explains the fields.
struct FailedWork {
  absl::Status cause;
  const std::string& clique_id;
  const std::string& origin_id;  // The clique in which the failure began.
  int rank;
  int64_t device;
  bool is_repeat;  // Launched after the client had heard of the failure.
};

// Runs on one of the Monitor's health threads.
using FailureCallback = std::function<void(const FailedWork&)>;

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_FAILURE_CALLBACK_H_
