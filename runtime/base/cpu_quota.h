// Keeps waiting threads from spinning away a container's CPU quota.
#ifndef COTERIE_RUNTIME_BASE_CPU_QUOTA_H_
#define COTERIE_RUNTIME_BASE_CPU_QUOTA_H_

#include <atomic>
#include <optional>
#include <string>

namespace coterie {

// Returns the cores' worth of CPU time that a process may use: the smallest
// quota of its cgroup and of the visible cgroups above it, in cgroup v1 or v2.
// Returns nothing if it finds no quota. `process_folder` is like "/proc/self".
std::optional<double> ReadCpuQuota(const std::string& process_folder);

// Whether a waiting thread of this process may spin or yield before it sleeps.
// Under a quota the cores are mostly free, so a yield returns at once and costs
// as much as a spin. Once the quota is used up, Linux stops all the container's
// threads for the rest of the period, the awaited rank's too. Thread-safe.
class SpinPolicy {
 public:
  static bool may_spin() { return may_spin_.load(std::memory_order_relaxed); }

  // Tells of a clique that has `num_ranks` ranks on this machine, which are
  // taken to share this process's quota. If that is less than a core for each,
  // the process stops spinning for good: its smaller cliques have to share the
  // quota with the same ranks. The quota is read only once.
  static void NoteRanksOnMachine(int num_ranks);

 private:
  static inline std::atomic<bool> may_spin_ = true;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_CPU_QUOTA_H_
