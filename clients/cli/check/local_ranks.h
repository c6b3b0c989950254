// This process's ranks of one clique, and how the checks run work on them.
#ifndef COTERIE_CLIENTS_CLI_CHECK_LOCAL_RANKS_H_
#define COTERIE_CLIENTS_CLI_CHECK_LOCAL_RANKS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "clients/cli/bench/launch_context.h"
#include "clients/cli/bench/workload.h"
#include "clients/cli/check/supervisor.h"

namespace coterie::cli::check {

// What all the checks of a run share.
struct Context {
  const LaunchContext& launch;
  Progress& progress;
  std::vector<Operation> operations;
  uint64_t max_bytes = 0;
  bool is_on_gpu = false;
  // LocalRanks::Agree sets it, at the same point of the run on all ranks.
  bool is_out_of_time = false;
};

enum class BufferKind : uint8_t { kOrdinary, kSymmetric };

inline const char* NameOf(BufferKind kind) {
  return kind == BufferKind::kSymmetric ? "symmetric" : "ordinary";
}

// One rank's communicator, device and memory.
struct Rank {
  Rank(const client::Client& client, const client::Clique& of_clique,
       int number, size_t local_number, size_t buffer_bytes);

  // A rank has two pairs of buffers of each kind, so that two calls with
  // different inputs can run back to back.
  Workload MakeWorkload(const Case& spec, BufferKind kind, int pair = 0) const;

  // Waits for the stream, and throws if its work failed.
  void Finish() const;

  // Collective. Returns once every rank has called it.
  void Barrier() const;

  Coterie_Communicator_GetInfo_Args GetInfo() const;

  Coterie_Clique* const clique;
  const int index;
  const size_t local_index;
  const size_t capacity;  // Of each buffer.
  const client::Communicator communicator;
  const std::unique_ptr<client::Device> device;
  const client::Device::Memory ordinary;
  const Buffers findings;
  // These three are null until LocalRanks::RegisterSymmetricMemory.
  client::Allocation allocation;
  std::byte* symmetric = nullptr;
  client::SymmetricMemory window;
  // The next argument of Workload::Load. It is equal on all ranks.
  int round = 0;
};

// What a rank has found in a step, or what all ranks have found together.
struct Finding {
  std::string problem;  // Empty if there is none.
  double value = 0;
};

// Ranks that share a GPU may allocate, free, capture a graph or destroy one
// only while no rank's kernel is waiting (see client::Device). So the checks
// are written as steps. Each step gives every local rank a thread, and leaves
// all their streams idle. Not thread-safe.
class LocalRanks {
 public:
  // The buffers take calls of up to `max_bytes`. `client` must outlive this.
  LocalRanks(Context& context, const client::Client& client,
             client::Clique clique, uint64_t max_bytes);

  Context& context() const { return context_; }
  const client::Clique& clique() const { return clique_; }
  int num_ranks() const { return context_.launch.num_ranks; }
  size_t num_local_ranks() const { return ranks_.size(); }
  const Rank& first() const { return ranks_.front(); }

  // Runs a step. If a rank throws, this reports the error, cancels the clique,
  // and throws once all the threads have ended.
  void ForEach(absl::FunctionRef<void(Rank&)> step);

  // Collective. Like ForEach, but then the ranks exchange their findings. Every
  // process gets the lowest rank's problem and the largest value.
  Finding Agree(absl::FunctionRef<Finding(Rank&)> step);

  // Collective. Provides the symmetric buffers, or returns why it cannot.
  std::string RegisterSymmetricMemory();
  bool has_symmetric_memory() const { return first().window != nullptr; }

 private:
  Context& context_;
  const client::Client& client_;
  const client::Clique clique_;
  std::deque<Rank> ranks_;
};

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_LOCAL_RANKS_H_
