// Ranks whose processes get SIGSTOP, as under a debugger or a shell's Ctrl-Z.
#include "tests/fault/chaos/backend_test.h"

namespace coterie::chaos {
namespace {

using Stop = WorkerPoolTest;
ON_EACH_BACKEND(Stop);

TEST_P(Stop, IsNoDeathAndTheCallCompletesOnResuming) {
  Form(kThree);
  workers().Stop(1);
  Linger();
  ExpectSuccess(workers().Run({0, 2}, {.action = Command::kCheckHealth}));
  workers().Send(kThree, Sum());
  Linger();
  EXPECT_FALSE(workers().HasReport(0));
  EXPECT_FALSE(workers().HasReport(2));
  workers().Resume(1);
  ExpectSuccess(workers().Await(kThree));
}

TEST_P(Stop, IsNamedAtTheDeadline) {
  Form(kThree, workers().short_timeout());
  workers().Stop(1);
  workers().Send(kThree, Sum());
  const Reports reports = workers().Await({0, 2});
  ExpectBlame(reports, COTERIE_CODE_DEADLINE_EXCEEDED, {1});
  // Another machine cannot see the process. And the data that rank 1 needs is
  // on its way to it, so its call may still succeed.
  if (SpansMachines()) return ExpectMention(reports, "no answer from rank 1");
  ExpectMention(reports, "rank 1 did not arrive");
  ExpectMention(reports, "Last calls: rank 1 (alive)");

  workers().Resume(1);
  ExpectBlame(workers().Await({1}), COTERIE_CODE_DEADLINE_EXCEEDED, {1});
}

TEST_P(Stop, IsNamedAtTheDeadlineOfACreation) {
  workers().Open(kThree, workers().short_timeout());
  Command create = {.action = Command::kCreate, .devices = kThree};
  workers().Send({0, 2}, create);
  create.fault = {.kind = Fault::kStop, .when = kFirstCheckpointAfterHandshake};
  workers().Send({1}, create);
  const Reports reports = workers().Await({0, 2});
  ExpectBlame(reports, COTERIE_CODE_DEADLINE_EXCEEDED, {1});
  ExpectMention(
      reports, SpansMachines() ? "rank 1 did not arrive" : "rank 1 is stopped");
}

// Rank 1 waits for rank 2 in their child's creation, so it is missing too from
// the parent's bootstrap exchange, in which rank 0 waits.
TEST_P(Stop, IsNamedRatherThanTheRanksThatItHoldsUp) {
  constexpr int kAfterParentsFirstExchanges = 8;
  Form(kThree, workers().short_timeout());
  Command split = {.action = Command::kSplit, .devices = kThree, .number = 1};
  workers().Send({0, 1}, split);
  split.fault = {.kind = Fault::kStop, .when = kAfterParentsFirstExchanges};
  workers().Send({2}, split);
  const Reports reports = workers().Await({0, 1});
  ExpectBlame(reports, COTERIE_CODE_DEADLINE_EXCEEDED, {2});
  // Rank 1 may fail first, and another machine cannot see the process.
  ExpectMention(
      reports, SpansMachines() ? "no answer from rank 2" : "rank 2 is stopped");
}

TEST_P(Stop, EndsInDeathIfTheProcessIsThenKilled) {
  Form(kThree);
  workers().Stop(1);
  workers().Send({0, 2}, Sum());
  Linger();
  workers().Kill(1);
  ExpectBlame(workers().Await({0, 2}), COTERIE_CODE_UNAVAILABLE, {1});
}

}  // namespace
}  // namespace coterie::chaos
