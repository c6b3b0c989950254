// The configurations that tests run on, and which of them this machine has.
#ifndef COTERIE_TESTS_SUPPORT_TARGET_H_
#define COTERIE_TESTS_SUPPORT_TARGET_H_

#include <optional>
#include <string>
#include <vector>

namespace coterie::test {

// Sanitized builds are slow, so they run fewer targets and thinner sweeps.
inline constexpr bool kSanitized = COTERIE_SANITIZED != 0;

struct Target {
  // Such as "peer_threads_3", "nccl_reproducible_processes_2" or "network_aab".
  std::string Name() const;

  // Why this machine cannot run the target, if it cannot.
  std::optional<std::string> Obstacle() const;

  bool on_gpu() const { return backend != "host"; }
  bool spans_machines() const { return !machines.empty(); }
  bool on_real_gpu() const;
  // Whether the machine has fewer GPUs than the target has ranks.
  bool shares_gpu() const;
  bool may_use_nccl() const { return backend == "nccl" || backend == "cuda"; }

  std::string backend;
  bool reproducible = false;
  bool processes = false;  // Otherwise the ranks are threads.
  int num_ranks = 0;
  // For processes of `host` on emulated machines: a letter for the machine of
  // each rank, from 'a'.
  std::string machines;
};

std::vector<Target> AllTargets();

// A few targets of each backend, for tests that are costly or that depend
// little on the rank count.
bool IsRepresentative(const Target& target);
bool HasThreeRanks(const Target& target);

// Whether the environment variable is 1.
bool IsSet(const char* variable);

// Whether COTERIE_TEST_HOST_PER_PROCESS=1. Each process then gets its own
// NCCL_HOSTID, which lets any NCCL accept processes that share a GPU.
bool HostPerProcess();

// The value of COTERIE_TEST_GPU_PER_PROCESS, or null. It names a variable, such
// as CUDA_VISIBLE_DEVICES, which each rank's process sets to its rank so as to
// see only its own GPU. The machine must have a GPU for each rank.
const char* GpuPerProcessVariable();

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_TARGET_H_
