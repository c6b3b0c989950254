#ifndef COTERIE_RUNTIME_CLIQUE_FAILURE_CALLBACK_H_
#define COTERIE_RUNTIME_CLIQUE_FAILURE_CALLBACK_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"

namespace coterie {

// One local rank's work on a GPU has failed, and is holding up its stream.
struct FailedWork {
  absl::Status cause;
  const std::string& clique_id;
  const std::string& origin_id;  // As in Coterie_Failure_Args.
  int rank;
  int64_t device;
  bool is_repeat;  // The client had heard of the failure before it launched.
};

// The client's. The stream goes on when it returns.
using FailureCallback = std::function<void(const FailedWork&)>;

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_FAILURE_CALLBACK_H_
