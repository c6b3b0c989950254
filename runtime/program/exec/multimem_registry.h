// A cache of the multimems (multicast mappings) that a device's programs use.
#ifndef COTERIE_RUNTIME_PROGRAM_EXEC_MULTIMEM_REGISTRY_H_
#define COTERIE_RUNTIME_PROGRAM_EXEC_MULTIMEM_REGISTRY_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/clique/local_rank.h"
#include "runtime/clique/registration.h"

namespace coterie {

// Collects the requests of one run, builds them together, and keeps the
// multimems for later runs. Every rank must call Build. See the
// MultimemRegistry functions in coterie.h. Thread-safe.
class MultimemRegistry {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    std::shared_ptr<LocalRank> rank;  // Keeps the clique alive.
    std::byte* data;
    size_t size;
  };

  explicit MultimemRegistry(MultimemNeed need) : need_(need) {}

  absl::Status Request(const Key& key);
  absl::Status Build();
  absl::StatusOr<std::shared_ptr<const SymmetricMemory>> Get(
      const Key& key) const;

  // Calls SymmetricMemory::EndMulticastCharge on each multimem.
  void EndMulticastCharges() const;

 private:
  struct Entry {
    std::shared_ptr<const SymmetricMemory> multimem;
    // The same on all the ranks that built this multimem together.
    std::string identity;
    // Detects that the memory was freed, and its address then reused.
    uint64_t allocation_id;
  };

  // All `keys` belong to one rank.
  absl::Status Build(const std::vector<Key>& keys);
  absl::Status BuildOne(const Key& key);

  const MultimemNeed need_;
  mutable std::mutex mutex_;
  std::vector<Key> requests_;
  std::map<Key, Entry> built_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_PROGRAM_EXEC_MULTIMEM_REGISTRY_H_
