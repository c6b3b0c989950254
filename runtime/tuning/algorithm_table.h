// The one place where a call's algorithm is chosen.
#ifndef COTERIE_RUNTIME_TUNING_ALGORITHM_TABLE_H_
#define COTERIE_RUNTIME_TUNING_ALGORITHM_TABLE_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/bootstrap/link_kind.h"
#include "runtime/bootstrap/topology.h"
#include "runtime/collective/batch.h"
#include "runtime/tuning/algorithm.h"
#include "runtime/tuning/route.h"
#include "runtime/tuning/tuning.h"

namespace coterie {

// The options that affect the choice of algorithms. All ranks must share them.
struct TuningOptions {
  // Whether the user has asked for an algorithm of `backend` in such a clique.
  bool NamesAlgorithmOf(absl::string_view backend,
                        const Topology& topology) const;

  std::string algorithm = "auto";  // The algorithm to force.
  std::vector<TuningRule> tuning;  // The rules of the tuning file.
  bool reproducible = false;
  // The most thread blocks in one kernel launch. Zero means no cap.
  int max_blocks = 0;
};

// The rules that choose one clique's algorithms, in order: the algorithm that
// the option `algorithm` forces, then the tuning file, then the defaults. A
// table is built only from what all ranks share, so every rank makes the same
// choice. It never changes, and is thread-safe.
class AlgorithmTable {
 public:
  // Returns why an algorithm is unusable or absent, as words that can follow
  // "because".
  using WhyUnusable = absl::FunctionRef<std::string(const Algorithm&)>;

  // The table chooses only algorithms of `backends`. Between them, those
  // backends must have the algorithms that the default rules end with.
  AlgorithmTable(absl::Span<const absl::string_view> backends,
                 const Topology& topology, const TuningOptions& options);
  // The last two arguments are as in DefaultRules.
  AlgorithmTable(absl::Span<const absl::string_view> backends,
                 TopologyClass topology, int num_ranks,
                 const TuningOptions& options,
                 LinkKind worst_link = LinkKind::kSameDevice,
                 bool has_consecutive_ranks = true);

  // Picks the algorithm of the first rule that covers `call`, and records it in
  // `call.algorithm_id` for Algorithm::ChosenFor. It skips an algorithm that
  // cannot run the call, or for which `is_usable(algorithm)` is false. The last
  // rule is never skipped.
  template <typename Predicate>
  const Algorithm& Choose(const Collective& call, Predicate is_usable) const {
    return *ChooseStep(call, is_usable).algorithm;
  }

  const Algorithm& Choose(const Collective& call) const {
    return Choose(call, [](const Algorithm&) { return true; });
  }

  // This overload is deleted so that passing a temporary Collective does not
  // compile. Choose writes to the mutable field Collective::algorithm_id. GCC
  // may put a constant temporary in read-only memory despite that field, and
  // the write would then crash.
  void Choose(Collective&& call, auto... predicate) const = delete;

  // Chooses as Choose does, and says which rule has won and why the rules
  // before it have not.
  template <typename Predicate>
  Route Explain(const Collective& call, Predicate is_usable,
                WhyUnusable why_unusable) const {
    return ExplainStep(call, ChooseStep(call, is_usable), why_unusable);
  }

 private:
  enum class Source : uint8_t { kOption, kTuningFile, kDefault };

  // One rule: `algorithm` takes messages of up to `max_bytes`.
  struct Step {
    uint64_t max_bytes;
    const Algorithm* algorithm;
    AlgorithmContext context;
    // Whether the table has the algorithm's backend. If not, the step serves
    // only to explain why a later step is chosen.
    bool is_present;
    Source source;
    int rule_number;  // In the tuning file, from 1.
  };

  static bool CanRun(const Step& step, const Collective& call) {
    return step.algorithm->can_run == nullptr ||
           step.algorithm->can_run(call, step.context);
  }

  const std::vector<Step>& StepsFor(const Collective& call) const {
    const Signature& signature = call.signature;
    return steps_[IndexOf(signature.operation)][signature.is_symmetric()];
  }

  template <typename Predicate>
  const Step& ChooseStep(const Collective& call, Predicate is_usable) const {
    const uint64_t size = MessageSize(call.signature, num_ranks_);
    const std::vector<Step>& steps = StepsFor(call);
    const Step* step = steps.data();
    while (step != &steps.back() &&
           !(size <= step->max_bytes && step->is_present &&
             CanRun(*step, call) && is_usable(*step->algorithm))) {
      ++step;
    }
    call.algorithm_id = step->algorithm->id();
    return *step;
  }

  Route ExplainStep(const Collective& call, const Step& chosen,
                    WhyUnusable why_unusable) const;

  TopologyClass topology_;
  int num_ranks_;
  LinkKind worst_link_;
  const char* forced_name_;  // Null unless the option `algorithm` is set.
  // Indexed by operation, and then by whether the buffers are symmetric. The
  // last step of each list takes any call.
  std::array<std::array<std::vector<Step>, 2>, kNumOperations> steps_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_TUNING_ALGORITHM_TABLE_H_
