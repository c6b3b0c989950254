// NCCL as its own users call it: blocking communicators, and nothing between.
#ifndef COTERIE_TESTS_BENCH_DIRECT_NCCL_H_
#define COTERIE_TESTS_BENCH_DIRECT_NCCL_H_

#include <nccl.h>

#include <string>

#include "clients/cli/bench/workload.h"

namespace coterie::bench {

// One NCCL clique whose ranks are threads. Thread-safe. Failures throw.
class DirectNccl {
 public:
  // Loads the library for the life of the process. It sets NCCL's variables,
  // unless the user has, so call it before any thread starts.
  DirectNccl(const std::string& library, int num_ranks, int num_devices);

  std::string Version() const;

  // An id serves one clique. No other call may be under way.
  void RenewId();

  // Collective. The rank's CUDA context must be current.
  ncclComm_t Join(int rank) const;

  // Collective. Graphs that captured the communicator must be gone.
  void Leave(ncclComm_t communicator) const;

  // Collective. The window lasts as long as the communicator.
  ncclWindow_t RegisterWindow(ncclComm_t communicator, void* data,
                              size_t size) const;

  // The operations that NCCL has, with sums of f32, f16 or bf16.
  void Enqueue(const cli::Workload& workload, ncclComm_t communicator,
               void* stream) const;

  void SumBf16(const void* input, void* output, size_t count,
               ncclComm_t communicator, void* stream) const;

  // These two need NCCL 2.29. `from` lies in a window, and the put goes to the
  // start of the peer's `window`.
  void PutSignal(const void* from, size_t size, int peer, ncclWindow_t window,
                 ncclComm_t communicator, void* stream) const;
  void WaitSignal(int peer, ncclComm_t communicator, void* stream) const;

 private:
  void* Find(const char* name) const;
  void ThrowIfError(ncclResult_t result, const char* function) const;

  void* library_ = nullptr;
  int num_ranks_;
  ncclUniqueId id_ = {};
};

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_DIRECT_NCCL_H_
