#ifndef COTERIE_RUNTIME_BACKENDS_HOST_HOST_QUEUE_H_
#define COTERIE_RUNTIME_BACKENDS_HOST_HOST_QUEUE_H_

#include <memory>

#include "absl/status/status.h"
#include "runtime/core/device_queue.h"

namespace coterie::host {

absl::Status CheckTarget(const LaunchTarget& target);

void RunCopy(const LocalCopy& copy);

std::unique_ptr<DeviceQueue> CreateQueue(int num_marks);

}  // namespace coterie::host

#endif  // COTERIE_RUNTIME_BACKENDS_HOST_HOST_QUEUE_H_
