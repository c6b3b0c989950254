// Periodic tasks share threads, and yet cannot hold each other up.
#include "runtime/base/periodic_task.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <utility>
#include <vector>

#include "tests/support/eventually.h"
#include "tests/support/own_threads.h"

namespace coterie {
namespace {

using test::Eventually;

constexpr char kTestPool[] = "test-pool";
constexpr Duration kNeverDue = std::chrono::hours(24);

class PeriodicTasks : public testing::Test {
 protected:
  // Stopping does not wait for a run, but the pool's threads end after it.
  void TearDown() override {
    for (const auto& task : tasks_) task->Stop();
    Eventually([] { return CountThreads() == 0; });
  }

  static int CountThreads() { return test::OwnThreads(kTestPool).count; }

  template <typename Work>
  PeriodicTask& Start(Duration period, const Work& work) {
    return *tasks_.emplace_back(*PeriodicTask::Start(kTestPool, period, [=] {
      work();
      return period;
    }));
  }

  // Starts a task whose runs count themselves, and then wait for Unblock.
  PeriodicTask& StartBlocking(Duration period) {
    return Start(period, [this, unblocked = unblocked_] {
      ++num_blocked_;
      unblocked.wait_for(std::chrono::minutes(1));
    });
  }
  void Unblock() { unblock_.set_value(); }

  std::atomic<int> num_runs_ = 0;
  std::atomic<int> num_blocked_ = 0;

 private:
  std::vector<std::shared_ptr<PeriodicTask>> tasks_;
  std::promise<void> unblock_;
  std::shared_future<void> unblocked_ = unblock_.get_future();
};

TEST_F(PeriodicTasks, ThatBlockHoldUpNoOthersAndGiveTheirThreadsBack) {
  constexpr int kNumBlocking = 40;
  for (int i = 0; i < kNumBlocking; ++i) StartBlocking(PeriodicTask::kTick);
  Start(PeriodicTask::kTick, [this] { ++num_runs_; });
  Eventually([&] { return num_runs_ >= 3 && num_blocked_ >= kNumBlocking; });
  // No task has begun a second run beside its first.
  EXPECT_EQ(num_blocked_, kNumBlocking);
  Unblock();
  Eventually([] { return CountThreads() == 1; });
}

TEST_F(PeriodicTasks, RunEarlyOnlyWhenAsked) {
  Start(kNeverDue, [] { ADD_FAILURE() << "it ran before it was due"; });
  PeriodicTask& task = Start(kNeverDue, [this] { ++num_runs_; });
  task.RunSoon();
  Eventually([&] { return num_runs_ == 1; });
  task.RunNow();
  Eventually([&] { return num_runs_ == 2; });
}

TEST_F(PeriodicTasks, RunAgainIfAskedDuringARun) {
  PeriodicTask& task = StartBlocking(kNeverDue);
  task.RunNow();
  Eventually([&] { return num_blocked_ == 1; });
  task.RunSoon();
  Unblock();
  Eventually([&] { return num_blocked_ == 2; });
}

TEST_F(PeriodicTasks, KeepTheirJobUntilItsLastRunHasEnded) {
  auto owned = std::make_shared<std::promise<void>>();
  const std::weak_ptr<std::promise<void>> watched = owned;
  PeriodicTask& task =
      Start(PeriodicTask::kTick, [this, owned = std::move(owned)] {
        ++num_runs_;
        owned->get_future().wait_for(std::chrono::minutes(1));
      });
  Eventually([&] { return num_runs_ == 1; });
  task.Stop();
  ASSERT_FALSE(watched.expired());
  watched.lock()->set_value();
  Eventually([&] { return watched.expired(); });
  EXPECT_EQ(num_runs_, 1);
}

}  // namespace
}  // namespace coterie
