// Faults that only ranks on several machines can have. Devices 0 and 2 share a
// machine, as do 1 and 4, and device 3 is alone.
#include <chrono>
#include <filesystem>
#include <thread>

#include "tests/fault/chaos/backend_test.h"
#include "tests/support/machines.h"

namespace coterie::chaos {
namespace {

class Machines : public WorkerPoolTest {
 protected:
  static constexpr int kMachineOfDevice1 = 1;
  static constexpr int kMachineOfDevice3 = 2;
  static inline const Devices kFive = {0, 1, 2, 3, 4};
};
INSTANTIATE_TEST_SUITE_P(Each, Machines, testing::Values("network"),
                         [](const auto& backend) { return backend.param; });

class CutLink : public Machines {
 protected:
  void SetUp() override {
    if (!test::HasNamespaces()) GTEST_SKIP() << "loopback cannot be cut";
  }
  void TearDown() override {
    for (const int machine : {kMachineOfDevice1, kMachineOfDevice3}) {
      if (test::HasNamespaces()) test::SetLink(machine, true);
    }
    // A search for a neighbour that is about to fail would spoil the next case.
    if (test::HasNamespaces()) test::ForgetNeighbours();
    Machines::TearDown();
  }
};
INSTANTIATE_TEST_SUITE_P(Each, CutLink, testing::Values("network"),
                         [](const auto& backend) { return backend.param; });

// As when the store's server was in the process that has died.
TEST_P(Machines, ADeathIsNamedWithoutTheStore) {
  Form(kFive);
  std::filesystem::remove_all(workers().store_directory());
  workers().Kill(3);
  ExpectBlame(
      workers().Run(Without(kFive, {3}), {.action = Command::kAwaitPoison}),
      COTERIE_CODE_UNAVAILABLE, {3});
}

// Rank 2 waits for rank 0, which is on its own machine and only waiting.
TEST_P(Machines, AStoppedRankIsNamedWithoutTheStore) {
  Form(kFive, workers().short_timeout());
  std::filesystem::remove_all(workers().store_directory());
  workers().Stop(1);
  ExpectBlame(workers().Run(Without(kFive, {1}), Sum()),
              COTERIE_CODE_DEADLINE_EXCEEDED, {1});
}

TEST_P(Machines, SurvivorsRegroupWhenAWholeMachineDies) {
  Form(kFive);
  const Devices victims = {1, 4};
  for (const int64_t device : victims) workers().Stop(device);
  for (const int64_t device : victims) workers().Kill(device);
  const Devices survivors = Without(kFive, victims);
  for (const auto& [device, report] : workers().Run(survivors, Sum())) {
    EXPECT_EQ(report.code, COTERIE_CODE_UNAVAILABLE);
    EXPECT_FALSE(report.at_fault.empty());
    EXPECT_EQ(Without(report.at_fault, victims), Devices());
  }
  const Reports reports =
      workers().RunWell(survivors, {.action = Command::kRegroup});
  EXPECT_EQ(reports.at(3).members, survivors);
  ExpectSuccess(workers().Run(survivors, Sum()));
}

// The store is a folder, so it still works for the machine that is cut off.
TEST_P(CutLink, IsNamedAtTheDeadlineAndTheRestRegroup) {
  Form(kFive, workers().short_timeout());
  test::SetLink(kMachineOfDevice3, false);
  const Reports reports = workers().Run(kFive, Sum());
  ExpectBlame(reports, COTERIE_CODE_DEADLINE_EXCEEDED, {3});
  ExpectMention(reports, "the network link between rank 3 and");
  const Devices others = Without(kFive, {3});
  workers().RunWell(others, {.action = Command::kRegroup, .devices = {3}});
  ExpectSuccess(workers().Run(others, Sum()));
}

TEST_P(CutLink, BlamesEveryRankOfItsMachineAndNoOther) {
  Form(kFive, workers().short_timeout());
  test::SetLink(kMachineOfDevice1, false);
  ExpectBlame(workers().Run(kFive, Sum()), COTERIE_CODE_DEADLINE_EXCEEDED,
              {1, 4});
}

// Rank 0 has finished its send, and does not wait for anything.
TEST_P(CutLink, DoesNotBlameASenderWhoseDataWasLost) {
  const Devices pair = {0, 3};
  Form(pair, workers().short_timeout());
  test::SetLink(kMachineOfDevice3, false);
  workers().RunWell({0}, {.action = Command::kSend, .number = 1});
  const Reports reports =
      workers().Run({3}, {.action = Command::kRecv, .number = 0});
  ExpectBlame(reports, COTERIE_CODE_DEADLINE_EXCEEDED, {3});
  ExpectMention(reports, "is cut");
}

// Ranks 2 and 3 have no connection yet. Linux gives up on theirs after three
// seconds, and UCX reports that as it reports a death.
TEST_P(CutLink, IsNamedEvenIfLinuxGivesUpBeforeTheDeadline) {
  Form(kFive, std::chrono::seconds(5));
  test::SetLink(kMachineOfDevice3, false);
  test::ForgetNeighbours();
  workers().Send(kFive, {.action = Command::kShift});
  workers().Await(kFive);
  const Reports reports =
      workers().Run(kFive, {.action = Command::kAwaitPoison});
  ExpectBlame(reports, COTERIE_CODE_DEADLINE_EXCEEDED, {3});
  ExpectMention(reports, "the network link between rank 3 and");
}

TEST_P(CutLink, DoesNoHarmIfItIsMendedInTime) {
  Form(kFive);
  test::SetLink(kMachineOfDevice3, false);
  workers().Send(kFive, Sum());
  Linger();
  EXPECT_FALSE(workers().HasReport(0));
  test::SetLink(kMachineOfDevice3, true);
  ExpectSuccess(workers().Await(kFive));
}

TEST_P(CutLink, EndsACreationWithAdvice) {
  test::SetLink(kMachineOfDevice3, false);
  workers().Open({0, 3}, workers().short_timeout());
  const Reports reports =
      workers().Run({0, 3}, {.action = Command::kCreate, .devices = {0, 3}});
  for (const auto& [device, report] : reports) EXPECT_FALSE(report.ok());
  ExpectMention(reports, "network_interface");
}

}  // namespace
}  // namespace coterie::chaos
