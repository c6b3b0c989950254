// Lets the plugin's callbacks find objects that may be gone.
#ifndef COTERIE_CLIENTS_NCCL_CALLBACK_TARGETS_H_
#define COTERIE_CLIENTS_NCCL_CALLBACK_TARGETS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace coterie::drop_in {

// A clique's work and graphs outlive its handles, and the plugin may call back
// until they have ended. So a callback's `user_arg` is a number that is never
// used again, and not a pointer. Thread-safe.
template <typename Target>
class CallbackTargets {
 public:
  // Returns the `user_arg`. It does not keep `target` alive.
  static void* Add(const std::shared_ptr<Target>& target) {
    CallbackTargets& all = Instance();
    const std::scoped_lock lock(all.mutex_);
    std::erase_if(all.targets_,
                  [](const auto& entry) { return entry.second.expired(); });
    void* const user_arg = reinterpret_cast<void*>(++all.last_number_);
    all.targets_[user_arg] = target;
    return user_arg;
  }

  // Returns null if the target is gone.
  static std::shared_ptr<Target> Find(void* user_arg) {
    CallbackTargets& all = Instance();
    const std::scoped_lock lock(all.mutex_);
    const auto found = all.targets_.find(user_arg);
    return found != all.targets_.end() ? found->second.lock() : nullptr;
  }

 private:
  static CallbackTargets& Instance() {
    static auto& instance = *new CallbackTargets;
    return instance;
  }

  std::mutex mutex_;
  std::map<void*, std::weak_ptr<Target>> targets_;
  uintptr_t last_number_ = 0;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_CALLBACK_TARGETS_H_
