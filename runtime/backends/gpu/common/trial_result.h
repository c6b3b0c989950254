// Makes the members agree on how the trial of a new transport has ended.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TRIAL_RESULT_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TRIAL_RESULT_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"

namespace coterie::gpu {

// Works as BootstrapGroup::Agree does, but any member's timeout wins over all
// other errors. A member that gives up can cause errors on the other members,
// and a mere delay would then pass for a fault that allows a fallback.
inline absl::Status AgreeOnTrial(BootstrapGroup& bootstrap,
                                 absl::string_view phase,
                                 const absl::Status& own) {
  absl::Status agreed = bootstrap.Agree(phase, own);
  if (agreed.ok() || absl::IsDeadlineExceeded(agreed)) return agreed;
  COTERIE_RETURN_IF_ERROR(bootstrap.Agree(
      phase, absl::IsDeadlineExceeded(own) ? own : absl::OkStatus()));
  return agreed;
}

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_TRIAL_RESULT_H_
