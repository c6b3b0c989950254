// Lists a clique's algorithms, from the registry of descriptors.
#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "plugin/adapters.h"
#include "runtime/base/choice.h"
#include "runtime/base/refuse.h"
#include "runtime/tuning/algorithm.h"
#include "runtime/tuning/topology_class.h"

namespace coterie::plugin {

absl::Status Clique_GetAlgorithm(Coterie_Clique_GetAlgorithm_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  const Clique& clique = *args.clique->clique;
  const OperationInfo* operation = nullptr;
  if (args.operation != nullptr) {
    operation = FindNamed(kOperations, args.operation);
    if (operation == nullptr) {
      return Refuse("operation is \"", absl::Utf8SafeCEscape(args.operation),
                    "\", but must be one of ", ListNames(kOperations));
    }
  }

  std::vector<const Algorithm*> algorithms = Algorithm::All();
  std::erase_if(algorithms, [&](const Algorithm* algorithm) {
    const auto is_its_path = [&](const Capability& path) {
      return path.is_available && path.name == algorithm->backend();
    };
    return std::ranges::none_of(clique.paths(), is_its_path) ||
           (algorithm->needs_one_process &&
            clique.bootstrap().CrossesProcesses()) ||
           (operation != nullptr && !algorithm->serves(operation->value));
  });
  args.name = args.backend = nullptr;
  args.needs_symmetric_buffers = false;
  args.max_tuned_bytes = 0;
  if (args.index >= algorithms.size()) return absl::OkStatus();

  const Algorithm& algorithm = *algorithms[args.index];
  args.name = algorithm.name;
  args.backend = algorithm.backend();
  args.needs_symmetric_buffers = algorithm.needs_symmetric_buffers;
  if (!algorithm.is_tuned_only_on_separate_gpus ||
      ClassOf(clique.topology()) == TopologyClass::kSeparateGpus)
    args.max_tuned_bytes = algorithm.max_tuned_bytes;
  return absl::OkStatus();
}

}  // namespace coterie::plugin
