// Ranks whose processes are killed. Unless a test sets one, no deadline is in
// reach, so only noticing the death can end a wait.
#include "tests/fault/chaos/backend_test.h"

namespace coterie::chaos {
namespace {

using Death = WorkerPoolTest;
ON_EACH_BACKEND(Death);

TEST_P(Death, IsNamedByRanksThatWaitInACall) {
  for (const int64_t victim : {0, 2}) {
    Form(kThree);
    const Devices survivors = Without(kThree, {victim});
    workers().Send(survivors, Sum());
    Linger();
    workers().Kill(victim);
    const Reports reports = workers().Await(survivors);
    ExpectBlame(reports, COTERIE_CODE_UNAVAILABLE, {victim});
    ExpectMention(reports, "rank " + std::to_string(victim) + " has died");
  }
}

TEST_P(Death, IsNamedWhenTheVictimIsInTheCallToo) {
  Form(kThree);
  const Command sum = Sum();
  workers().Send({0, 1}, sum);
  Linger();
  workers().Kill(1);
  ExpectBlame(workers().Await({0}), COTERIE_CODE_UNAVAILABLE, {1});
  ExpectBlame(workers().Run({2}, sum), COTERIE_CODE_UNAVAILABLE, {1});
}

TEST_P(Death, IsNamedByRanksThatWaitInANorm) {
  Form(kThree);
  workers().RunWell(kThree, {.action = Command::kNorm, .seed = 1});
  workers().Send({0, 2}, {.action = Command::kNorm, .seed = 2});
  Linger();
  workers().Kill(1);
  ExpectBlame(workers().Await({0, 2}), COTERIE_CODE_UNAVAILABLE, {1});
}

TEST_P(Death, IsNamedByRanksThatWaitForASignal) {
  Form(kThree);
  workers().RunWell(kThree, {.action = Command::kMakeSignals});
  // Across machines, only rank 0 has a machine in common with rank 2.
  const Devices waiting = SpansMachines() ? Devices{0} : Devices{0, 1};
  workers().Send(waiting, {.action = Command::kWaitSignal, .number = 2});
  Linger();
  workers().Kill(2);
  ExpectBlame(workers().Await(waiting), COTERIE_CODE_UNAVAILABLE, {2});
}

TEST_P(Death, IsNamedByRanksThatWaitInAGraph) {
  Form(kThree);
  workers().RunWell(kThree, {.action = Command::kCapture});
  workers().RunWell(kThree, {.action = Command::kReplay});
  workers().Send({0, 2}, {.action = Command::kReplay});
  Linger();
  workers().Kill(1);
  ExpectBlame(workers().Await({0, 2}), COTERIE_CODE_UNAVAILABLE, {1});
}

TEST_P(Death, IsNamedBetweenCalls) {
  Form(kThree);
  workers().Kill(1);
  for (const Command& command :
       {Command{.action = Command::kAwaitPoison}, Sum()})
    ExpectBlame(workers().Run({0, 2}, command), COTERIE_CODE_UNAVAILABLE, {1});
}

TEST_P(Death, IsNamedAtEachStageOfCreation) {
  if (SpansMachines())
    GTEST_SKIP() << "across machines only the deadline ends such a creation";
  const int stride = CheckpointStride();
  for (const int64_t victim : {0, 1}) {
    const Devices survivors = Without(kThree, {victim});
    for (int checkpoint = kFirstCheckpointAfterHandshake;;
         checkpoint += stride) {
      workers().Open(kThree, WorkerPool::kNever);
      Command create = {.action = Command::kCreate, .devices = kThree};
      workers().Send(survivors, create);
      create.fault = {.kind = Fault::kKill, .when = checkpoint};
      workers().Send({victim}, create);
      workers().AwaitKilled(victim);
      const Reports reports = workers().Await(survivors);
      if (reports.begin()->second.ok()) {
        // The victim had done all its part.
        EXPECT_GT(checkpoint, kFirstCheckpointAfterHandshake);
        ExpectSuccess(reports);
        ExpectBlame(workers().Run(survivors, Sum()), COTERIE_CODE_UNAVAILABLE,
                    {victim});
        break;
      }
      ExpectBlame(reports, COTERIE_CODE_UNAVAILABLE, {victim});
      if (HasFailure()) return;
    }
  }
}

TEST_P(Death, BeforeTheHandshakeIsNamedAtTheDeadline) {
  workers().Open(kThree, workers().short_timeout());
  const Command create = {.action = Command::kCreate, .devices = kThree};
  Command fatal = create;
  fatal.fault = {.kind = Fault::kKill,
                 .when = kFirstCheckpointAfterHandshake - 1};
  workers().Send({0}, fatal);
  ExpectBlame(workers().Run({1, 2}, create), COTERIE_CODE_DEADLINE_EXCEEDED,
              {0});
  workers().AwaitKilled(0);

  // What the victim left in the store does not mislead its successor.
  workers().Replace(0);
  ExpectSuccess(workers().Run(kThree, create));
  ExpectSuccess(workers().Run(kThree, Sum()));
}

TEST_P(Death, DoesNotHoldUpAnAbort) {
  Form(kThree);
  workers().Send({2}, Sum());
  Linger();
  workers().Kill(1);
  // The death came first, so the rank that aborts is not blamed. Between
  // machines the abort could overtake the news of it.
  if (!SpansMachines())
    ExpectSuccess(workers().Run({0}, {.action = Command::kAbort}));
  ExpectBlame(workers().Await({2}), COTERIE_CODE_UNAVAILABLE, {1});
  ExpectSuccess(workers().Run({0, 2}, {.action = Command::kAbort}));
  // The devices are still of use.
  Form({0, 2});
}

}  // namespace
}  // namespace coterie::chaos
