#ifndef COTERIE_TESTS_SUPPORT_FAKES_CPU_GRID_H_
#define COTERIE_TESTS_SUPPORT_FAKES_CPU_GRID_H_

#include <array>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "tests/support/fakes/cpu_primitives.h"

namespace coterie::fake {

// Runs kernels, for one thread at a time. A sanitized build gives each GPU
// thread a thread, which it keeps between launches, so that they really race.
// Any other build gives it a fiber, which is several times quicker.
class CpuGrid {
 public:
  ~CpuGrid();

  // Calls `kernel` on each thread of each block, and waits for all of them. A
  // grid too large to be resident runs in waves, as on a GPU.
  void Run(uint32_t num_blocks, uint32_t num_threads,
           const std::function<void()>& kernel);

  static constexpr uint32_t kResidentBlocks = 16;

 private:
  void RunOnThreads(std::vector<ThreadPlace> places,
                    const std::function<void()>& kernel);
  void Work();

  // It is left uninitialized, so only the pages that kernels use cost memory.
  const std::unique_ptr<std::array<SharedMemory, kResidentBlocks>> shared_ =
      std::make_unique_for_overwrite<
          std::array<SharedMemory, kResidentBlocks>>();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_done_;
  const std::function<void()>* kernel_ = nullptr;
  std::vector<ThreadPlace> unclaimed_;
  size_t num_unfinished_ = 0;
  bool is_closing_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_CPU_GRID_H_
