// The DeviceQueue of CPU backends, and the parts of it that CpuCommunicator
// uses too.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_QUEUE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_QUEUE_H_

#include <memory>

#include "absl/status/status.h"
#include "runtime/backend/device_queue.h"

namespace coterie::cpu {

// Refuses a target that names a GPU's stream, or a stream whose thread cannot
// start.
absl::Status CheckTarget(const LaunchTarget& target);

// Copies at once. A null source means that the destination is zeroed.
void RunCopy(const LocalCopy& copy);

std::unique_ptr<DeviceQueue> CreateQueue(int num_marks);

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CPU_QUEUE_H_
