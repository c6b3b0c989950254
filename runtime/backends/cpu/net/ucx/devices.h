// Chooses the network devices on which UCX listens and sends.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_DEVICES_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_DEVICES_H_

#include <string>

#include "absl/status/statusor.h"

namespace coterie::ucx {

// Returns a value for UCX's setting NET_DEVICES, or "" to leave the choice to
// UCX. `option` is the option network_interface. `can_use_loopback` says that
// all ranks of the clique share this network namespace. docs/machines.md gives
// the rules to users.
absl::StatusOr<std::string> ChooseDevices(const std::string& option,
                                          bool can_use_loopback);

}  // namespace coterie::ucx

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_UCX_DEVICES_H_
