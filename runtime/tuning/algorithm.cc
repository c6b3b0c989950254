// The registry of algorithms.
#include "runtime/tuning/algorithm.h"

#include <algorithm>
#include <cstdio>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "runtime/base/choice.h"

namespace coterie {

Algorithm::Algorithm(const char* backend, Device device,
                     const AlgorithmDescriptor& descriptor) noexcept
    : AlgorithmDescriptor(descriptor),
      backend_(backend),
      device_(device),
      id_(++last_id_) {
  std::snprintf(full_name_.data(), full_name_.size(), "%s/%s", backend, name);
  registry_[id_] = this;
}

// The order of registration depends on the linker, so the list is sorted to
// keep that order from reaching users or other ranks.
std::vector<const Algorithm*> Algorithm::All() {
  std::vector<const Algorithm*> all(registry_.begin() + 1,
                                    registry_.begin() + 1 + last_id_);
  std::ranges::sort(all, {}, [](const Algorithm* algorithm) {
    return std::pair<absl::string_view, absl::string_view>(
        algorithm->name, algorithm->backend());
  });
  return all;
}

const Algorithm* Algorithm::Find(absl::string_view backend,
                                 absl::string_view name) {
  for (int id = 1; id <= last_id_; ++id) {
    const Algorithm* algorithm = registry_[id];
    if (algorithm->name == name && algorithm->backend() == backend)
      return algorithm;
  }
  return nullptr;
}

const Algorithm* Algorithm::Find(Device device, absl::string_view name) {
  for (int id = 1; id <= last_id_; ++id) {
    const Algorithm* algorithm = registry_[id];
    if (algorithm->name == name && algorithm->device() == device)
      return algorithm;
  }
  return nullptr;
}

const char* FindAlgorithmName(absl::string_view text) {
  const std::string folded = FoldName(text);
  for (const Algorithm* algorithm : Algorithm::All()) {
    if (FoldName(algorithm->name) == folded) return algorithm->name;
  }
  return nullptr;
}

std::string ListAlgorithmNames() {
  std::set<absl::string_view> names;
  for (const Algorithm* algorithm : Algorithm::All())
    names.insert(algorithm->name);
  return absl::StrJoin(names, ", ");
}

}  // namespace coterie
