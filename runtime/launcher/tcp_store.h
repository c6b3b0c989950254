// The client of a StoreServer.
#ifndef COTERIE_RUNTIME_LAUNCHER_TCP_STORE_H_
#define COTERIE_RUNTIME_LAUNCHER_TCP_STORE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/bootstrap/store.h"

namespace coterie {

// This call, and those of the store, wait without a deadline.
absl::StatusOr<std::shared_ptr<Store>> ConnectToTcpStore(
    const messages::StoreAddress& address);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_LAUNCHER_TCP_STORE_H_
