// Shows calls and thunks by name in profilers such as Nsight Systems.
#ifndef COTERIE_RUNTIME_BASE_PROFILE_RANGE_H_
#define COTERIE_RUNTIME_BASE_PROFILE_RANGE_H_

#include <atomic>
#include <string>

namespace coterie {

// Keeps an NVTX range open for its lifetime. Unless a profiler is attached, it
// costs one load. It does nothing in a build without CUDA.
class ProfileRange {
 public:
  // `name` returns a std::string. It is called only if a profiler is attached.
  template <typename Namer>
  explicit ProfileRange(const Namer& name) {
    if (may_have_profiler_.load(std::memory_order_relaxed)) [[unlikely]]
      is_open_ = Open(name);
  }
  ~ProfileRange() {
    if (is_open_) [[unlikely]]
      Pop();
  }
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;

 private:
  template <typename Namer>
  [[gnu::cold, gnu::noinline]] static bool Open(Namer name) {
    if (!HasProfiler()) {
      may_have_profiler_.store(false, std::memory_order_relaxed);
      return false;
    }
    Push(name());
    return true;
  }

  // The answer never changes, since NVTX looks for a profiler only once.
  static bool HasProfiler();
  static void Push(const std::string& name);
  static void Pop();

  static inline std::atomic<bool> may_have_profiler_ = true;
  bool is_open_ = false;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_PROFILE_RANGE_H_
