// The algorithm `one_process`: `direct` for ordinary buffers, among ranks that
// are threads of one process. A first round passes the buffers' addresses. A
// second round keeps a rank from leaving while another still uses its buffers.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <new>
#include <thread>

#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/shm/shm_algorithm.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::shm {
namespace {

// What a rank publishes in the first round. The second round has no payload, so
// this stays in place until the rank's next call.
//
// A rank whose call has failed returns without the second round, and its caller
// may then free the buffers. So the other ranks count themselves as users, and
// the rank first withdraws its buffers and waits for the users to finish.
struct LentBuffers {
  static constexpr uint32_t kWithdrawn = 1U << 31;

  // Returns false if the buffers have been withdrawn. Release must follow in
  // either case.
  bool Acquire() { return (state.fetch_add(1) & kWithdrawn) == 0; }
  void Release() { state.fetch_sub(1); }

  // Users never wait for anything, so this ends without a deadline.
  void Withdraw() {
    state.fetch_or(kWithdrawn);
    for (const Backoff backoff; state.load() != kWithdrawn;) backoff.Pause();
  }

  std::atomic<uint32_t> state = 0;  // The number of users, and kWithdrawn.
  std::byte* output;
  std::byte* inputs[kMaxRanks];  // The block for each rank.
};

void WorkOnLentBuffers(const Rounds& rounds, const CollectiveView& view,
                       LentBuffers* const lent[]) {
  const int rank = view.rank();
  const size_t num_ranks = view.num_ranks();
  const Writer writer(view.fresh_output_size());
  if (!Reduces(view.operation())) {
    const auto fetch = [&](int peer) {
      const ByteSpan output = view.From(peer);
      writer.Copy(output.data, {lent[peer]->inputs[rank], output.size});
    };
    fetch(rank);
    return rounds.ForEachPeer(fetch);
  }

  // In an all-reduce, each rank reduces one piece into every rank's output. No
  // other rank touches that piece in any buffer, so this also works in place.
  const bool to_all = ReducesToAll(view.operation());
  const size_t total = view.From(rank).size;
  const size_t piece =
      to_all ? RoundUp(CeilDiv(total, num_ranks), kCacheLine) : total;
  const size_t start = to_all ? std::min(rank * piece, total) : 0;
  const size_t size = ClippedLength(start, piece, total);
  if (size == 0) return;
  const std::byte* inputs[kMaxRanks];
  std::byte* outputs[kMaxRanks];
  for (size_t i = 0; i < num_ranks; ++i) {
    inputs[i] = lent[i]->inputs[rank] + start;
    outputs[i] = lent[(rank + i) % num_ranks]->output + start;
  }
  writer.Reduce(view.signature(), {inputs, num_ranks},
                {outputs, to_all ? num_ranks : 1}, size);
}

absl::Status ShareAndWork(Rounds& rounds, const CollectiveView& view,
                          LentBuffers& own) {
  COTERIE_RETURN_IF_ERROR(rounds.Exchange());
  LentBuffers* lent[kMaxRanks];
  lent[view.rank()] = &own;
  bool has_all = true;
  rounds.ForEachPeer([&](int peer) {
    lent[peer] = reinterpret_cast<LentBuffers*>(
        rounds.incoming(peer, sizeof(LentBuffers)));
    has_all = lent[peer]->Acquire() && has_all;
  });
  if (has_all) WorkOnLentBuffers(rounds, view, lent);
  rounds.ForEachPeer([&](int peer) { lent[peer]->Release(); });
  if (has_all) return rounds.Exchange();

  // Skip the second round: joining it would tell the peers that this rank had
  // written its piece. The rank that has withdrawn is about to publish the
  // cause.
  while (true) {
    COTERIE_RETURN_IF_ERROR(rounds.CheckHealth());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

absl::Status RunInOneProcess(Protocols protocols, const CollectiveView& view) {
  Rounds& rounds = protocols.rounds;
  auto& own = *new (rounds.outgoing(sizeof(LentBuffers))) LentBuffers;
  own.output = view.From(view.rank()).data;
  for (int peer = 0; peer < view.num_ranks(); ++peer)
    own.inputs[peer] = view.To(peer).data;
  const absl::Status status = ShareAndWork(rounds, view, own);
  if (!status.ok()) own.Withdraw();
  return status;
}

// With a root, a few ranks would do all the work. A short call is faster in the
// single round of `one_shot`. `coterie tune` skips this algorithm, because a
// tuning file also applies to cliques that span processes.
const ShmAlgorithm kOneProcess(
    {.name = "one_process",
     .serves =
         [](Operation operation) {
           return !IsPairwise(operation) && !HasRoot(operation);
         },
     .needs_one_process = true,
     .can_run =
         [](const Collective& call, const AlgorithmContext& context) {
           const int ranks = context.num_ranks;
           return MessageSize(call.signature, ranks) * ranks > 32 << 10;
         },
     .needs = "the message's size times the number of ranks to exceed 32 KiB",
     .max_tuned_bytes = 0},
    RunInOneProcess);

}  // namespace
}  // namespace coterie::cpu::shm
