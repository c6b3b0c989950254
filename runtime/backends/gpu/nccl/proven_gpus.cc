// Keeps the process's list of the trial transfers that NCCL has passed.
#include "runtime/backends/gpu/nccl/proven_gpus.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "runtime/base/per_process.h"

namespace coterie::nccl {
namespace {

using GpuUuids = std::set<std::string>;

struct PassedTrials {
  std::mutex mutex;
  // Each has the library's description and the GPUs that took part.
  std::set<std::pair<std::string, GpuUuids>> all;
};

GpuUuids UuidsOf(const Topology& topology) {
  GpuUuids uuids;
  for (const Topology::Device& device : topology.devices())
    uuids.insert(device.gpu.uuid);
  return uuids;
}

}  // namespace

void NoteProven(const Library& library, const Topology& topology) {
  auto& trials = PerProcess<PassedTrials>();
  const std::scoped_lock lock(trials.mutex);
  trials.all.emplace(library.description, UuidsOf(topology));
}

bool IsProven(const Library& library, const Topology& topology) {
  const GpuUuids wanted = UuidsOf(topology);
  auto& trials = PerProcess<PassedTrials>();
  const std::scoped_lock lock(trials.mutex);
  return std::ranges::any_of(trials.all, [&](const auto& trial) {
    return trial.first == library.description &&
           std::ranges::includes(trial.second, wanted);
  });
}

}  // namespace coterie::nccl
