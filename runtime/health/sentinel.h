#ifndef COTERIE_RUNTIME_HEALTH_SENTINEL_H_
#define COTERIE_RUNTIME_HEALTH_SENTINEL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/board/bulletin_board.h"

namespace coterie {

// Until the result is destroyed, holds this member's lifeline on `board`, and
// cancels `token` when another member of the machine dies, deserts a call or
// posts a failure. One thread does that for the whole process, every 10 ms. It
// also keeps calling PublishProcessWaits. It calls neither CUDA nor the store,
// so neither can hold it up.
absl::StatusOr<std::shared_ptr<void>> PostSentinel(
    std::shared_ptr<BulletinBoard> board,
    std::shared_ptr<CancellationToken> token);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_HEALTH_SENTINEL_H_
