#include "tests/support/fakes/cpu_grid.h"

#include <algorithm>
#include <cfenv>
#include <utility>

#include "tests/support/fakes/fibers.h"

namespace coterie::fake {
namespace {

void RunAt(ThreadPlace place, const std::function<void()>& kernel) {
  // A thread inherits its creator's floating-point mode, and a GPU does not.
  std::fesetenv(FE_DFL_ENV);
  local_value = &place;
  kernel();
}

}  // namespace

CpuGrid::~CpuGrid() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  has_work_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void CpuGrid::Run(uint32_t num_blocks, uint32_t num_threads,
                  const std::function<void()>& kernel) {
  for (uint32_t first = 0; first < num_blocks; first += kResidentBlocks) {
    std::vector<BlockBarrier> barriers(
        std::min(kResidentBlocks, num_blocks - first));
    std::vector<ThreadPlace> places;
    for (uint32_t i = 0; i < barriers.size(); ++i) {
      for (uint32_t thread = 0; thread < num_threads; ++thread)
        places.push_back({first + i, thread, num_blocks, num_threads,
                          &barriers[i], &(*shared_)[i]});
    }
    if (COTERIE_SANITIZED) {
      RunOnThreads(std::move(places), kernel);
    } else {
      RunFibers(places.size(), [&](size_t i) { RunAt(places[i], kernel); });
    }
  }
}

void CpuGrid::RunOnThreads(std::vector<ThreadPlace> places,
                           const std::function<void()>& kernel) {
  std::unique_lock lock(mutex_);
  unclaimed_ = std::move(places);
  for (size_t i = 0; i < unclaimed_.size(); ++i) has_work_.notify_one();
  while (workers_.size() < unclaimed_.size())
    workers_.emplace_back([this] { Work(); });
  kernel_ = &kernel;
  num_unfinished_ = unclaimed_.size();
  is_done_.wait(lock, [&] { return num_unfinished_ == 0; });
}

void CpuGrid::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_closing_ || !unclaimed_.empty(); });
    if (is_closing_) return;
    const ThreadPlace place = unclaimed_.back();
    unclaimed_.pop_back();
    lock.unlock();
    RunAt(place, *kernel_);
    lock.lock();
    if (--num_unfinished_ == 0) is_done_.notify_one();
  }
}

}  // namespace coterie::fake
