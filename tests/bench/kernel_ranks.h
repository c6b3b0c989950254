// A clique of threads, set up to run kernels that use a device communicator.
#ifndef COTERIE_TESTS_BENCH_KERNEL_RANKS_H_
#define COTERIE_TESTS_BENCH_KERNEL_RANKS_H_

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "clients/common/cuda_kernel.h"
#include "clients/common/device.h"
#include "coterie/coterie.hpp"

namespace coterie::bench {

// This machine, or its NCCL, cannot run the kernel. The message says why.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct KernelSetup {
  std::string backend;  // "peer" or "nccl".
  int num_ranks = 0;
  int barrier_count = 0;
  const void* fatbin = nullptr;
  const char* kernel_name = nullptr;
};

struct KernelRank {
  int index = 0;
  int device_ordinal = 0;
  client::Communicator communicator;
  std::unique_ptr<client::Device> device;
  client::CudaKernel kernel;
  client::DeviceCommunicator device_communicator;
  // The device communicator. It has the ABI and size that the kernel expects.
  Coterie_KernelArgument argument = {};
};

class KernelRanks {
 public:
  // Throws Unsupported, or another exception if the plugin is at fault. It sets
  // NCCL's variables, so make the one for "nccl" before any rank starts.
  explicit KernelRanks(const KernelSetup& setup);

  const client::Client& client() const { return client_; }

  // Runs `step` on a thread for each rank, waits for them all, and throws the
  // first failure. No kernel spins between steps that wait for their own, which
  // makes that the time to allocate and free.
  void OnEveryRank(const std::function<void(KernelRank&)>& step);

 private:
  void CreateDeviceCommunicators(const KernelSetup& setup);

  client::Client client_;
  client::Clique clique_;
  std::vector<KernelRank> ranks_;
};

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_KERNEL_RANKS_H_
