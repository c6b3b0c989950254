// The descriptor of an algorithm, and the registry of all descriptors. The
// option `algorithm`, tuning files, the router, `last_algorithm` and `coterie
// tune` know algorithms only through this registry.
#ifndef COTERIE_RUNTIME_TUNING_ALGORITHM_H_
#define COTERIE_RUNTIME_TUNING_ALGORITHM_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "runtime/collective/batch.h"

namespace coterie {

inline constexpr uint64_t kAnySize = UINT64_MAX;

// The facts about a clique that may decide whether an algorithm can run a call.
// They are the same on all ranks.
struct AlgorithmContext {
  int num_ranks;
  bool is_reproducible;  // The option `reproducible`.
  bool is_forced;        // Whether the option `algorithm` names this algorithm.
};

struct AlgorithmDescriptor {
  // The value of the option `algorithm`, and the name in tuning files. Backends
  // that have the same algorithm give it the same name.
  const char* name;
  // Whether the algorithm implements an operation.
  bool (*serves)(Operation operation);
  // Whether the algorithm applies a call's RmsNorm. If not, it serves no
  // operation that Normalizes, whatever `serves` says.
  bool applies_norm = false;
  bool needs_symmetric_buffers = false;
  // Whether all ranks must be threads of one process.
  bool needs_one_process = false;
  // Optional: returns whether the algorithm can run this particular call, if it
  // has limits beyond the two fields above. The answer must be the same on
  // every rank, or the ranks would deadlock.
  bool (*can_run)(const Collective& call,
                  const AlgorithmContext& context) = nullptr;
  // What `can_run` demands, for people. It follows the words "that needs".
  const char* needs = "another kind of call";
  // Optional: the name of the algorithm to try next when the option `algorithm`
  // forces this algorithm, but it cannot run a call.
  const char* forced_fallback = nullptr;
  // Above this message size the algorithm is never the fastest, so `coterie
  // tune` does not measure it there.
  uint64_t max_tuned_bytes = kAnySize;
  // Whether `coterie tune` measures the algorithm only if the ranks have
  // separate GPUs, because it is never the fastest otherwise.
  bool is_tuned_only_on_separate_gpus = false;
};

// The usual value of `serves`. It accepts every operation that CollectiveView
// describes as blocks. That excludes the pairwise operations (sends, receives
// and the uneven all-to-all), whose sizes only each pair of ranks knows.
inline bool IsNotPairwise(Operation operation) {
  return !IsPairwise(operation);
}

// One algorithm of one backend. Each backend has a subclass that adds the
// function that launches the algorithm. Each algorithm is a constant at
// namespace scope in its own file, and registers itself while the plugin loads,
// as XLA's collectives do. Nothing changes after that, so every function here
// is thread-safe.
class Algorithm : public AlgorithmDescriptor {
 public:
  enum class Device : uint8_t { kCpu, kGpu };

  Algorithm(const char* backend, Device device,
            const AlgorithmDescriptor& descriptor) noexcept;
  Algorithm(const Algorithm&) = delete;
  Algorithm& operator=(const Algorithm&) = delete;

  // Returns all algorithms, sorted by name and then by backend.
  static std::vector<const Algorithm*> All();
  // Returns null if `backend` has no algorithm of exactly that name.
  static const Algorithm* Find(absl::string_view backend,
                               absl::string_view name);
  // Likewise among the algorithms of all backends for `device`.
  static const Algorithm* Find(Device device, absl::string_view name);
  // The algorithm that AlgorithmTable::Choose has recorded in `call`.
  static const Algorithm& ChosenFor(const Collective& call) {
    return *registry_[call.algorithm_id];
  }

  const char* backend() const { return backend_; }
  Device device() const { return device_; }
  // Such as "peer/one_shot", which is what `last_algorithm` reports.
  const char* full_name() const { return full_name_.data(); }
  // The algorithm's index in the registry, which is never zero. It has a
  // meaning only within this process.
  uint8_t id() const { return id_; }

  bool Serves(Operation operation) const {
    return serves(operation) && (applies_norm || !Normalizes(operation));
  }
  bool Serves(Operation operation, bool is_symmetric) const {
    return Serves(operation) && (is_symmetric || !needs_symmetric_buffers);
  }

 private:
  // Indexed by id.
  static inline constinit std::array<const Algorithm*, 256> registry_ = {};
  static inline constinit uint8_t last_id_ = 0;

  const char* backend_;
  Device device_;
  uint8_t id_;
  std::array<char, 64> full_name_ = {};
};

// Returns the registered spelling of a name that a user typed, or null.
const char* FindAlgorithmName(absl::string_view text);

// Returns the algorithms' names, each once, with commas between them.
std::string ListAlgorithmNames();

}  // namespace coterie

#endif  // COTERIE_RUNTIME_TUNING_ALGORITHM_H_
