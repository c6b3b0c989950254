#include "tests/support/kernels/exchange.h"

namespace coterie::test {

using Mailbox = ExchangeKernel::Mailbox;

Exchange::Exchange(const Rank& rank, int num_blocks)
    : rank_(rank),
      num_blocks_(num_blocks),
      launcher_(rank),
      mailboxes_(rank, num_blocks * sizeof(Mailbox)) {
  if (rank.HasOnlyNccl()) throw Skip("kernels use NCCL's device API here");
  Write(rank, mailboxes_.range.data, Bytes(mailboxes_.range.size));
  window_ = MakeSymmetricMemory(rank, {.range = mailboxes_.range});
  communicator_ = MakeDeviceCommunicator(rank, barrier_count());
}

void Exchange::Launch(const Plan& plan) const {
  launcher_.Launch(KernelFor(plan), num_blocks_);
}

client::Device::Graph Exchange::Capture(const Plan& plan) const {
  return launcher_.Capture(KernelFor(plan), num_blocks_);
}

void Exchange::Verify(unsigned rounds, unsigned failures,
                      Location location) const {
  const auto* mailboxes = static_cast<const Mailbox*>(mailboxes_.range.data);
  for (int block = 0; block < num_blocks_; ++block) {
    // Without the letters, which faster ranks may be writing again.
    ExchangeKernel::Tally tally;
    rank_.device().Download(&tally, &mailboxes[block].tally, sizeof tally);
    if (tally.rounds_done == rounds && tally.gave_up == failures &&
        tally.saw_wrong_word == 0)
      continue;
    Fail(Cat("block ", block, " did ", tally.rounds_done, " of ", rounds,
             " rounds, gave up ", tally.gave_up, " times, and got ",
             tally.saw_wrong_word == 0 ? "no" : "a", " wrong letter"),
         location);
  }
}

ExchangeKernel Exchange::KernelFor(const Plan& plan) const {
  return {.communicator = ArgumentOf(communicator_),
          .window = ArgumentOf(window_),
          .first_barrier = plan.first_barrier,
          .rounds = plan.rounds,
          .split = plan.split};
}

}  // namespace coterie::test
