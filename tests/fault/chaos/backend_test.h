// Fixtures for tests that run on each backend. They are named as in
// Each/Death.IsNamedBetweenCalls/peer, so --gtest_filter='*/peer' picks one.
// "network" stands for the backend host, across emulated machines.
#ifndef COTERIE_TESTS_FAULT_CHAOS_BACKEND_TEST_H_
#define COTERIE_TESTS_FAULT_CHAOS_BACKEND_TEST_H_

#include <gtest/gtest.h>

#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "tests/fault/chaos/command.h"
#include "tests/fault/chaos/worker_pool.h"

#define ON_EACH_BACKEND(suite)                                                 \
  INSTANTIATE_TEST_SUITE_P(                                                    \
      Each, suite, testing::Values("host", "peer", "nccl", "cuda", "network"), \
      [](const auto& backend) { return backend.param; })

namespace coterie::chaos {

inline const Devices kThree = {0, 1, 2};

class BackendTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const auto obstacle = TargetOf(GetParam()).Obstacle())
      GTEST_SKIP() << *obstacle;
  }

  static bool SpansMachines() { return TargetOf(GetParam()).spans_machines(); }
};

class WorkerPoolTest : public BackendTest {
 protected:
  void TearDown() override {
    if (HasFailure() && workers_.has_value())
      ADD_FAILURE() << workers_->history();
  }

  WorkerPool& workers() {
    return workers_.has_value() ? *workers_ : workers_.emplace(GetParam());
  }

  // A new clique that has been seen to work.
  void Form(const Devices& devices,
            std::chrono::milliseconds timeout = WorkerPool::kNever) {
    workers().Open(devices, timeout);
    workers().RunWell(devices,
                      {.action = Command::kCreate, .devices = devices});
    workers().RunWell(devices, Sum());
  }

  // With new data each time.
  Command Sum() { return {.action = Command::kSum, .seed = ++num_sums_}; }

  // For tests that kill a process at one checkpoint after another. On a GPU
  // each new process is slow to start. Odd, to meet both sides of a put.
  static int CheckpointStride() {
    const test::Target target = TargetOf(GetParam());
    return target.on_real_gpu()                         ? 7
           : target.on_gpu() || target.spans_machines() ? 3
                                                        : 1;
  }

  // Gives ranks time to reach their deepest wait, and the plugin time to jump
  // to a conclusion. A test stays true however little happens meanwhile.
  static void Linger() {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }

  static void ExpectBlame(const Reports& reports, Coterie_Code code,
                          const Devices& at_fault) {
    for (const auto& [device, report] : reports) {
      EXPECT_EQ(report.code, code) << "device " << device;
      EXPECT_EQ(report.at_fault, at_fault) << "device " << device;
    }
  }

  static void ExpectMention(const Reports& reports, const std::string& words) {
    for (const auto& [device, report] : reports) {
      EXPECT_NE(report.message.find(words), std::string::npos)
          << "device " << device << " does not say \"" << words << "\"";
    }
  }

  static void ExpectSuccess(const Reports& reports) {
    ExpectBlame(reports, COTERIE_CODE_OK, {});
  }

 private:
  std::optional<WorkerPool> workers_;
  uint64_t num_sums_ = 0;
};

}  // namespace coterie::chaos

#endif  // COTERIE_TESTS_FAULT_CHAOS_BACKEND_TEST_H_
