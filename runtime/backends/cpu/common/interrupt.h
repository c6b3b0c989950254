// What happens to a call whose wait the client interrupts.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_INTERRUPT_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_INTERRUPT_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/fault/fault_handler.h"

namespace coterie::cpu {

// Cancels the clique, because the other ranks cannot finish a call that `rank`
// leaves half done.
[[gnu::cold]] inline void FailForInterrupt(FaultHandler& faults, int rank) {
  faults.Fail(
      Blame(absl::CancelledError(absl::StrCat(
                "rank ", rank,
                " was interrupted in a call, and cancelled the clique")),
            {rank}),
      Attribution::kFinal);
}

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_INTERRUPT_H_
