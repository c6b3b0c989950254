// Chooses the network devices through which this machine reaches the others.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_NETWORK_DEVICES_H_
#define COTERIE_RUNTIME_BOOTSTRAP_NETWORK_DEVICES_H_

#include <string>

#include "absl/status/statusor.h"

namespace coterie {

// Returns a value for UCX's setting NET_DEVICES, or "" to leave the choice to
// UCX. `option` is the option network_interface, and `can_use_loopback` says
// that all ranks share this network namespace. docs/machines.md gives the rules
// to users.
absl::StatusOr<std::string> ChooseDevices(const std::string& option,
                                          bool can_use_loopback);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_NETWORK_DEVICES_H_
