#ifndef COTERIE_RUNTIME_CLIQUE_MONITOR_H_
#define COTERIE_RUNTIME_CLIQUE_MONITOR_H_

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "runtime/clique/clique.h"

namespace coterie {

// Owns a client's cliques, and checks their health on a thread that runs only
// while there are any. That is how a failure in one process, a kernel or NCCL
// reaches waits that cannot see it. Thread-safe.
class Monitor : public std::enable_shared_from_this<Monitor> {
 public:
  // Once the last copy of the result is gone, the clique is destroyed: at once
  // if it is idle, and otherwise when its work has ended. So letting go of a
  // clique neither waits for that work nor cuts it short.
  absl::StatusOr<std::shared_ptr<Clique>> Adopt(std::unique_ptr<Clique> clique);

  // Runs `chore` after each round of checks, until the result is destroyed,
  // which waits for it. There is room for one.
  [[nodiscard]] std::shared_ptr<void> AfterEachRound(
      std::function<void()> chore);

 private:
  struct Entry {
    std::unique_ptr<Clique> clique;
    bool is_released = false;
  };

  void Release(std::list<Entry>::iterator entry);
  void Watch();

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::condition_variable has_moved_on_;
  std::list<Entry> entries_;
  const Entry* being_checked_ = nullptr;
  bool is_watching_ = false;

  std::mutex chore_mutex_;
  std::function<void()> chore_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_MONITOR_H_
