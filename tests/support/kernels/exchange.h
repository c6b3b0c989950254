// One rank's part in runs of ExchangeKernel.
#ifndef COTERIE_TESTS_SUPPORT_KERNELS_EXCHANGE_H_
#define COTERIE_TESTS_SUPPORT_KERNELS_EXCHANGE_H_

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/kernels/kernels.h"
#include "tests/support/kernels/launcher.h"
#include "tests/support/rank.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {

class Exchange {
 public:
  struct Plan {
    unsigned rounds = 1;
    bool split = false;
    int first_barrier = 0;
  };

  // Collective. Skips the test where kernels get NCCL's arguments.
  explicit Exchange(const Rank& rank, int num_blocks = 1);

  int barrier_count() const { return 2 * num_blocks_; }
  const client::DeviceCommunicator& communicator() const {
    return communicator_;
  }

  void Launch(const Plan& plan) const;
  client::Device::Graph Capture(const Plan& plan) const;

  // Waits for the launches. Each block must have done `rounds` rounds in all
  // with the right letters, and given up in `failures` launches.
  void Verify(unsigned rounds, unsigned failures = 0,
              Location location = Location::current()) const;

 private:
  ExchangeKernel KernelFor(const Plan& plan) const;

  const Rank& rank_;
  const int num_blocks_;
  const Launcher<ExchangeKernel> launcher_;
  const SharedBuffer mailboxes_;
  client::SymmetricMemory window_;
  client::DeviceCommunicator communicator_;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_KERNELS_EXCHANGE_H_
