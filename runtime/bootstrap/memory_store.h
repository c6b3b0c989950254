// A store for ranks that are all threads of one process.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_MEMORY_STORE_H_
#define COTERIE_RUNTIME_BOOTSTRAP_MEMORY_STORE_H_

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/bootstrap/store.h"

namespace coterie {

class MemoryStore final : public Store {
 public:
  absl::Status Put(const std::string& key, absl::string_view value) override;
  Lookup TryGet(const std::string& key) override;
  Lookup Get(const std::string& key, Duration timeout) override;
  Waiting waiting() const override { return Waiting::kInMemory; }
  void Forget(const std::string& key) override;

  // Returns a separate MemoryStore, which all callers with this `name` share.
  // It is freed, with its values, when the last of them lets go of it.
  absl::StatusOr<std::shared_ptr<Store>> OpenNamespace(
      const std::string& name, std::optional<int> rank) override;

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
  std::map<std::string, std::weak_ptr<Store>> namespaces_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_MEMORY_STORE_H_
