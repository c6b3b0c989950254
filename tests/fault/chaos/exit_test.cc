// What is left when processes end without destroying anything.
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "tests/fault/chaos/backend_test.h"
#include "tests/support/require.h"

namespace coterie::chaos {
namespace {

using Exit = WorkerPoolTest;
ON_EACH_BACKEND(Exit);

TEST_P(Exit, WithLiveHandlesKeepsItsStatusAndIsNoDeath) {
  Form(kThree);
  workers().Send({1}, {.action = Command::kExit, .number = 7});
  EXPECT_EQ(workers().AwaitExitStatus(1), 7);
  Linger();
  ExpectSuccess(workers().Run({0, 2}, {.action = Command::kCheckHealth}));

  const Reports reports = workers().Run({0, 2}, Sum());
  ExpectBlame(reports, COTERIE_CODE_UNAVAILABLE, {1});
  ExpectMention(reports, "rank 1 has exited");
  // These two leave while their poisoned clique is being torn down.
  workers().Send({0, 2}, {.action = Command::kExit, .number = 0});
  EXPECT_EQ(workers().AwaitExitStatus(0), 0);
  EXPECT_EQ(workers().AwaitExitStatus(2), 0);
}

TEST_P(Exit, AfterRunningAheadLeavesTheDataBehind) {
  if (GetParam() != "host")
    GTEST_SKIP() << "only on host does a root run ahead";
  Form(kThree);
  const Command broadcast = {.action = Command::kBroadcast, .seed = 7};
  workers().RunWell({0}, broadcast);
  workers().Send({0}, {.action = Command::kExit});
  EXPECT_EQ(workers().AwaitExitStatus(0), 0);
  Linger();
  ExpectSuccess(workers().Run({1, 2}, broadcast));
}

TEST_P(Exit, InTheMiddleOfACallIsNamed) {
  Form(kThree);
  Command cut_short = Sum();
  cut_short.fault = {.kind = Fault::kExit,
                     .trigger = Fault::kAfterMicroseconds,
                     .when = 500'000};
  workers().Send({1}, cut_short);
  EXPECT_EQ(workers().AwaitExitStatus(1), 0);
  const Reports reports =
      workers().Run({0, 2}, {.action = Command::kAwaitPoison});
  ExpectBlame(reports, COTERIE_CODE_UNAVAILABLE, {1});
  ExpectMention(reports, "rank 1 exited in the middle of a call");
}

TEST_P(Exit, WithALiveGraphKeepsItsStatus) {
  Form(kThree);
  workers().RunWell(kThree, {.action = Command::kCapture});
  workers().RunWell(kThree, {.action = Command::kReplay});
  workers().Send({0}, {.action = Command::kExit, .number = 7});
  EXPECT_EQ(workers().AwaitExitStatus(0), 7);

  // NCCL's abort waits for graphs, so here it is still under way at the exit.
  workers().Kill(1);
  ExpectBlame(workers().Run({2}, {.action = Command::kAwaitPoison}),
              COTERIE_CODE_UNAVAILABLE, {1});
  workers().Send({2}, {.action = Command::kExit, .number = 9});
  EXPECT_EQ(workers().AwaitExitStatus(2), 9);
}

// The objects that processes map writable and shared. One outlives them only if
// it has a name: a path, or the id of a System V segment.
struct SharedObjects {
  void AddThoseOf(pid_t process) {
    std::ifstream maps(test::Cat("/proc/", process, "/maps"));
    for (std::string line; std::getline(maps, line);) {
      std::string skipped, permissions, inode, path;
      std::istringstream(line) >> skipped >> permissions >> skipped >>
          skipped >> inode >> path;
      if (permissions != "rw-s") continue;
      paths.insert(path);
      if (path.starts_with("/SYSV")) segment_ids.insert(inode);
    }
  }

  std::set<std::string> FindRemains() const {
    std::set<std::string> remains;
    for (const std::string& path : paths) {
      if (std::filesystem::is_regular_file(path)) remains.insert(path);
    }
    std::ifstream segments("/proc/sysvipc/shm");
    for (std::string line; std::getline(segments, line);) {
      std::string key, id;
      std::istringstream(line) >> key >> id;
      if (segment_ids.contains(id)) remains.insert("segment " + id);
    }
    return remains;
  }

  std::set<std::string> paths;
  std::set<std::string> segment_ids;
};

TEST_P(Exit, ByKillingEveryRankLeavesNoSharedMemory) {
  Form(kThree);
  // Enough that some of the work registers memory.
  for (uint64_t seed = 0; seed < 12; ++seed)
    workers().RunWell(kThree, {.action = Command::kWork, .seed = seed});
  SharedObjects objects;
  for (const int64_t device : kThree) objects.AddThoseOf(workers().pid(device));
  ASSERT_FALSE(objects.paths.empty());

  // Stopped first, so that none can clean up on seeing another die.
  for (const int64_t device : kThree) workers().Stop(device);
  for (const int64_t device : kThree) workers().Kill(device);
  EXPECT_EQ(objects.FindRemains(), std::set<std::string>());
}

}  // namespace
}  // namespace coterie::chaos
