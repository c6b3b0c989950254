// Lets the runtime use a framework's key-value store, given as C callbacks.
#ifndef COTERIE_PLUGIN_CALLBACK_STORE_H_
#define COTERIE_PLUGIN_CALLBACK_STORE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "coterie/coterie.h"
#include "runtime/bootstrap/store.h"

namespace coterie::plugin {

// Checks the callbacks, and returns a Store that calls them within time limits.
// It copies `*callbacks`.
absl::StatusOr<std::unique_ptr<Store>> WrapStore(
    const Coterie_Store* callbacks);

}  // namespace coterie::plugin

#endif  // COTERIE_PLUGIN_CALLBACK_STORE_H_
