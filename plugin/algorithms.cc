// Lists a clique's algorithms, and explains which of them a call takes.
#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "plugin/adapters.h"
#include "runtime/base/choice.h"
#include "runtime/base/refuse.h"
#include "runtime/collective/argument_checks.h"
#include "runtime/tuning/algorithm.h"
#include "runtime/tuning/route.h"
#include "runtime/tuning/topology_class.h"

namespace coterie::plugin {
namespace {

absl::StatusOr<const OperationInfo*> OperationNamed(const char* name) {
  if (name == nullptr) return NullError("operation");
  if (const OperationInfo* found = FindNamed(kOperations, name)) return found;
  return Refuse("operation is \"", absl::Utf8SafeCEscape(name),
                "\", but must be one of ", ListNames(kOperations));
}

}  // namespace

absl::Status Clique_GetAlgorithm(Coterie_Clique_GetAlgorithm_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  const Clique& clique = *args.clique->clique;
  const OperationInfo* operation = nullptr;
  if (args.operation != nullptr) {
    COTERIE_ASSIGN_OR_RETURN(operation, OperationNamed(args.operation));
  }

  std::vector<const Algorithm*> algorithms = Algorithm::All();
  std::erase_if(algorithms, [&](const Algorithm* algorithm) {
    const auto is_its_path = [&](const Capability& path) {
      return path.is_available && path.name == algorithm->backend();
    };
    return std::ranges::none_of(clique.paths(), is_its_path) ||
           (algorithm->needs_one_process &&
            clique.bootstrap().CrossesProcesses()) ||
           (operation != nullptr && !algorithm->Serves(operation->value));
  });
  if (args.index != 0 && args.index >= algorithms.size()) {
    return Refuse("index is ", args.index, ", but the list has ",
                  algorithms.size(), " algorithms");
  }
  args.num_algorithms = algorithms.size();
  args.name = args.path = nullptr;
  args.needs_symmetric_buffers = false;
  args.max_tuned_bytes = 0;
  if (algorithms.empty()) return absl::OkStatus();

  const Algorithm& algorithm = *algorithms[args.index];
  args.name = algorithm.name;
  args.path = algorithm.backend();
  args.needs_symmetric_buffers = algorithm.needs_symmetric_buffers;
  if (!algorithm.is_tuned_only_on_separate_gpus ||
      ClassOf(clique.topology()) == TopologyClass::kSeparateGpus)
    args.max_tuned_bytes = algorithm.max_tuned_bytes;
  return absl::OkStatus();
}

absl::Status Communicator_GetRoute(Coterie_Communicator_GetRoute_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  COTERIE_ASSIGN_OR_RETURN(const OperationInfo* operation,
                           OperationNamed(args.operation));
  const Elements elements = {args.element_type, 0};
  COTERIE_RETURN_IF_ERROR(CheckElements(elements));
  if (args.size > PTRDIFF_MAX)
    return Refuse("size is ", args.size, ", which no buffer can have");
  CallDescription call = {operation->value, elements.element_type(),
                          Reduction::kSum, args.size, nullptr};
  if (operation->reduces) {
    COTERIE_RETURN_IF_ERROR(CheckReduction(args.reduction, args.element_type));
    call.reduction = static_cast<Reduction>(args.reduction);
  }
  const std::shared_ptr<LocalRank>& rank = args.communicator->rank;
  if (args.symmetric_memory != nullptr) {
    COTERIE_RETURN_IF_ERROR(
        CheckHandle("symmetric_memory", args.symmetric_memory));
    if (args.symmetric_memory->rank != rank)
      return Refuse("symmetric_memory belongs to another communicator");
    call.window = args.symmetric_memory->memory.get();
  }
  Route route = rank->communicator().ExplainRoute(call);
  const auto reason = std::make_shared<std::string>(std::move(route.reason));
  args.blob = new Coterie_Blob{reason};
  args.reason = reason->c_str();
  args.algorithm = route.algorithm;
  return absl::OkStatus();
}

}  // namespace coterie::plugin
