#include "tests/bench/comparison.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/median.h"

namespace coterie::bench {
namespace {

constexpr int kBatches = 9;

// Ranks may share a GPU, where allocating, freeing and loading a kernel can
// wait for a peer's kernel that is waiting for this rank. So every step that
// makes calls begins and ends with a barrier, and the rest happens in between.
class Comparison {
 public:
  Comparison(const Contest& contest, const cli::Case& spec)
      : contest_(contest),
        device_(contest.device),
        buffers_(device_, spec.bytes()),
        workload_(spec, contest.rank, device_, buffers_),
        // Even, so that a batch ends on the inputs of the last round.
        calls_(2 * static_cast<int>(std::clamp<uint64_t>(
                       contest.bytes_per_batch / spec.bytes() / 2, 1,
                       contest.max_calls_per_batch / 2))) {
    const Coterie_Buffer& input = workload_.input();
    for (int round = 0; round < kRounds; ++round) {
      inputs_[round] = device_.Allocate(input.size);
      workload_.Load(round);
      device_.Copy(inputs_[round].get(), input.data, input.size);
    }
    device_.Synchronize();
  }

  Times Run() {
    const std::array batches = {
        CheckedBatch("Coterie",
                     [this] { workload_.Enqueue(contest_.communicator); }),
        CheckedBatch("the rival", [this] { contest_.rival(workload_); }),
        contest_.rewrite_inputs ? Batch([] {}) : Work([] {})};
    std::array<std::vector<double>, 3> times;
    for (int i = 0; i < kBatches; ++i) {
      for (size_t side = 0; side < batches.size(); ++side) {
        times[side].push_back(Microseconds(batches[side]) / calls_);
      }
    }
    return {cli::Median(times[0]), cli::Median(times[1]),
            cli::Median(times[2])};
  }

 private:
  using Work = std::function<void()>;

  static constexpr int kRounds = 2;

  Work Batch(const Work& call) {
    return device_.Capture([this, call] {
      const Coterie_Buffer& input = workload_.input();
      for (int i = 0; i < calls_; ++i) {
        if (contest_.rewrite_inputs) {
          device_.Copy(input.data, inputs_[i % kRounds].get(), input.size);
        }
        call();
      }
    });
  }

  // The checks are also the warm-up.
  Work CheckedBatch(const std::string& library, const Work& call) {
    // NCCL connects during a first call, so that one is made outside a graph.
    Check(library, call);
    Work batch = Batch(call);
    Check(library, batch);
    return batch;
  }

  void Check(const std::string& library, const Work& work) {
    workload_.Load(kRounds - 1);
    Microseconds(work);
    if (const uint64_t wrong = workload_.CountWrong(); wrong != 0) {
      throw std::runtime_error(
          absl::StrCat(library, " got ", wrong, " elements wrong at ",
                       workload_.spec().bytes(), " bytes"));
    }
  }

  double Microseconds(const Work& work) {
    contest_.max_over_ranks(0);
    const auto start = std::chrono::steady_clock::now();
    work();
    device_.Synchronize();
    const std::chrono::duration<double, std::micro> time =
        std::chrono::steady_clock::now() - start;
    client::Clique_CheckHealth({.clique = contest_.clique.get()});
    return contest_.max_over_ranks(time.count());
  }

  const Contest& contest_;
  client::Device& device_;
  cli::Buffers buffers_;
  cli::Workload workload_;
  int calls_;
  std::array<client::Device::Memory, kRounds> inputs_;
};

}  // namespace

Times Compare(const Contest& contest, const cli::Case& spec) {
  return Comparison(contest, spec).Run();
}

}  // namespace coterie::bench
