// Who is at fault when ranks wait for each other in chains. In each test one
// rank begins to wait first, so that its deadline is the one that passes.
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

client::Options ShortTimeout(const Target& target) {
  return target.on_real_gpu() ? Impatient(target)
                              : client::Options{{"timeout", "1s"}};
}

bool IsTrioOfProcesses(const Target& target) {
  return HasThreeRanks(target) && (target.processes || kSanitized);
}

// One rank's calls in a clique. On a GPU they do not wait.
class Caller {
 public:
  Caller(Rank& rank, Coterie_Clique* clique, int place)
      : device_(rank.device()),
        clique_(clique),
        communicator_(
            client::Clique_GetCommunicator({.clique = clique, .rank = place})
                .communicator),
        bytes_(rank.Allocate(2 * kSize)) {}
  explicit Caller(Rank& rank) : Caller(rank, rank.clique(), rank.index()) {}

  void Send(int peer) const {
    client::Communicator_Send({.communicator = communicator_.get(),
                               .send = input(),
                               .count = kSize,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = peer,
                               .launch = device_.launch()});
  }

  void Recv(int peer) const {
    client::Communicator_Recv({.communicator = communicator_.get(),
                               .recv = output(),
                               .count = kSize,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = peer,
                               .launch = device_.launch()});
  }

  void Permute(int32_t source, int32_t target) const {
    client::Communicator_Permute({.communicator = communicator_.get(),
                                  .send = input(),
                                  .recv = output(),
                                  .count = kSize,
                                  .element_type = COTERIE_TYPE_U8,
                                  .source = &source,
                                  .targets = &target,
                                  .num_targets = 1,
                                  .launch = device_.launch()});
  }

  void Barrier() const {
    client::Communicator_Barrier(
        {.communicator = communicator_.get(), .launch = device_.launch()});
  }

  // Waits for the calls so far, and throws the clique's failure.
  void Finish() const {
    device_.Synchronize();
    CheckHealth(clique_);
  }

 private:
  static constexpr size_t kSize = 16;

  Coterie_ConstBuffer input() const { return {bytes_.get(), kSize}; }
  Coterie_Buffer output() const { return {bytes_.get() + kSize, kSize}; }

  client::Device& device_;
  Coterie_Clique* clique_;
  client::Communicator communicator_;
  client::Device::Memory bytes_;
};

// Collective. All but the rank `first` then let that one get ahead.
void StartAfter(const Rank& rank, int first) {
  rank.Barrier();
  if (rank.index() != first)
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
}

// Makes `calls`, and gives the clique's failure, which must be a deadline.
client::Error RequireDeadline(Coterie_Clique* clique,
                              const std::vector<std::string>& mentions,
                              const std::function<void()>& calls,
                              Location location = Location::current()) {
  return RequireError(
      COTERIE_CODE_DEADLINE_EXCEEDED, mentions,
      [&] {
        calls();
        AwaitFailure(clique);
      },
      location);
}

// Rank 2 is late with a send to rank 1, and so both miss rank 0's barrier.
void RequireRankTwoAloneIsBlamed(Rank& rank, Coterie_Clique* clique) {
  const Caller caller(rank, clique, rank.index());
  // A send that has ended in a buffer is no wait, though it has no receive.
  if (rank.index() == 2 && !rank.target().may_use_nccl()) caller.Send(0);
  StartAfter(rank, 0);
  const client::Error error =
      RequireDeadline(clique, {"rank 2 did not arrive"}, [&] {
        if (rank.index() == 0) caller.Barrier();
        if (rank.index() == 1) caller.Recv(2);
      });
  RequireBlame(error, {2});
  REQUIRE(error.devices_at_fault() == Devices{2});
  rank.device().Synchronize();
  rank.Barrier();
}

RANK_TEST(ARankThatWaitsInARecvIsNotBlamedForMissingACollective,
          IsTrioOfProcesses(target)) {
  rank.Rejoin(ShortTimeout(rank.target()));
  RequireRankTwoAloneIsBlamed(rank, rank.clique());
}

RANK_TEST(BlameFollowsWaitsAcrossMachines,
          target.Name() == "nccl_processes_3" ||
              target.Name() == "cuda_threads_3") {
  if (!rank.HasPath("nccl")) throw Skip("only NCCL crosses machines");
  client::Options options = Impatient(rank.target());
  options.emplace_back("machine_name", Cat(rank.index()));
  const client::Client client = rank.MakeClient(options);
  RequireRankTwoAloneIsBlamed(rank, Form(rank, client).get());
}

// Each of the ranks 0 to 5 waits for the next. Rank 7 is idle, but only rank 6
// is waited for. On a GPU, the counts of most pairs' calls agree.
RANK_TEST(BlameFollowsALongChainOfTransfers,
          target.num_ranks == 8 && !target.processes && !target.reproducible) {
  rank.Rejoin(Impatient(rank.target()));
  const Caller caller(rank);
  const int own = rank.index();
  StartAfter(rank, 0);
  const client::Error error =
      RequireDeadline(rank.clique(), {"1, 2, 3, 4, 5 are only waiting"}, [&] {
        if (own == 7) caller.Recv(3);
        if (own >= 6) return;
        if (own == 3) {
          caller.Permute(/*source=*/4, /*target=*/7);
        } else {
          caller.Recv(own + 1);
        }
        if (own > 0) caller.Send(own - 1);
      });
  RequireBlame(error, {6});
}

RANK_TEST(BlameFollowsAWaitFromARegistration,
          IsTrioOfProcesses(target) &&
              (target.backend == "host" || target.backend == "peer")) {
  rank.Rejoin(ShortTimeout(rank.target()));
  const Caller caller(rank);
  const SharedBuffer buffer(rank, kPage);
  StartAfter(rank, 0);
  RequireBlame(RequireDeadline(rank.clique(), {"SymmetricMemory_Create"},
                               [&] {
                                 if (rank.index() == 1) caller.Recv(2);
                                 if (rank.index() != 0) return;
                                 MakeSymmetricMemory(rank,
                                                     {.range = buffer.range});
                               }),
               {2});
  rank.device().Synchronize();
  rank.Barrier();
}

RANK_TEST(RanksThatWaitForEachOtherAreCalledDeadlocked,
          IsTrioOfProcesses(target) && target.backend != "cuda") {
  rank.Rejoin(ShortTimeout(rank.target()));
  const Caller caller(rank);
  StartAfter(rank, 2);
  const client::Error error =
      RequireDeadline(rank.clique(), {"ranks 0, 1 are in a deadlock"}, [&] {
        if (rank.index() == 2) return caller.Barrier();
        caller.Recv(1 - rank.index());
        caller.Send(1 - rank.index());
      });
  RequireBlame(error, {0, 1});
}

// The host sees no call at all, and only the device knows what it waits for.
RANK_TEST(BlameFollowsTheWaitsOfGraphReplays,
          HasThreeRanks(target) && !target.processes &&
              (target.backend == "nccl" || target.backend == "peer")) {
  rank.Rejoin(ShortTimeout(rank.target()));
  const Caller caller(rank);
  const auto pass_down = [&] {
    if (rank.index() < 2) caller.Recv(rank.index() + 1);
    if (rank.index() > 0) caller.Send(rank.index() - 1);
  };
  pass_down();
  caller.Finish();
  rank.Barrier();
  const client::Device::Graph replay = rank.device().Capture(pass_down);
  StartAfter(rank, 0);
  RequireBlame(RequireDeadline(rank.clique(), {},
                               [&] {
                                 if (rank.index() != 2) replay();
                               }),
               {2});
  rank.device().Synchronize();
  rank.Barrier();
}

constexpr int64_t kFirstDevice = 10;

// The clique of the ranks `first` and `first` + 1, or null on other ranks. Rank
// r has the global device id 10 + r.
client::Clique FormPair(const Rank& rank, const client::Client& client,
                        int first) {
  const int32_t place = rank.index() - first;
  if (place != 0 && place != 1) return nullptr;
  const Key pair = {{kFirstDevice + first, kFirstDevice + first + 1}};
  const Coterie_CliqueKey key = pair.View();
  const int32_t ordinal = rank.device_ordinal();
  return client::Clique(client::Clique_Create({.client = client.get(),
                                               .key = &key,
                                               .local_ranks = &place,
                                               .num_local_ranks = 1,
                                               .device_ordinals = &ordinal})
                            .clique);
}

void RequireOnlyDeviceIsBlamed(const client::Error& error, int64_t device,
                               Location location = Location::current()) {
  if (error.ranks_at_fault().empty() &&
      error.devices_at_fault() == Devices{device})
    return;
  Fail(Cat("device ", device, " alone should be at fault: ", error.what()),
       location);
}

// Each rank waits for the next in a clique of those two, and the last is late.
// The wait of the rank `first` times out first.
void RequireChainOfCliquesIsFollowed(Rank& rank, int first) {
  const int own = rank.index();
  const int last = rank.size() - 1;
  const client::Client client = rank.MakeClient(Impatient(rank.target()));
  client::Clique below;
  client::Clique above;
  for (int pair = 0; pair < last; ++pair) {
    rank.Barrier();
    if (client::Clique formed = FormPair(rank, client, pair))
      (pair == own ? above : below) = std::move(formed);
  }
  StartAfter(rank, first);
  if (own != last) {
    const Caller caller(rank, above.get(), 0);
    const client::Error error =
        RequireDeadline(above.get(), {}, [&] { caller.Recv(1); });
    if (own == last - 1) {
      RequireBlame(error, {1});
    } else {
      RequireOnlyDeviceIsBlamed(error, kFirstDevice + last);
      REQUIRE(std::string(error.what())
                  .starts_with(Cat("device ", kFirstDevice + last, " ")));
    }
    rank.device().Synchronize();
  }
  rank.Barrier();
}

RANK_TEST(BlameFollowsAWaitIntoAnotherClique,
          IsTrioOfProcesses(target) || target.Name() == "host_processes_8" ||
              target.Name() == "host_threads_5") {
  RequireChainOfCliquesIsFollowed(rank, /*first=*/0);
}

RANK_TEST(ARankWhoseWaitInAnotherCliqueHasJustFailedIsNotBlamed,
          target.Name() == "host_processes_3") {
  RequireChainOfCliquesIsFollowed(rank, /*first=*/1);
}

// That is where a framework waits whose first transfer with a peer forms their
// clique.
RANK_TEST(BlameFollowsAWaitIntoTheCreationOfAnotherClique,
          target.Name() == "host_processes_3") {
  const client::Client client = rank.MakeClient(ShortTimeout(rank.target()));
  const client::Clique lower = FormPair(rank, client, 0);
  StartAfter(rank, 0);
  if (rank.index() == 0) {
    RequireOnlyDeviceIsBlamed(
        RequireDeadline(lower.get(), {},
                        [&] { Caller(rank, lower.get(), 0).Barrier(); }),
        kFirstDevice + 2);
  } else if (rank.index() == 1) {
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                 [&] { FormPair(rank, client, 1); });
  }
  rank.Barrier();
}

RANK_TEST(ACreationSparesARankThatWaitsInAnotherClique,
          target.Name() == "host_processes_3") {
  rank.Rejoin(Patient());
  const client::Client hasty = rank.MakeClient(ShortTimeout(rank.target()));
  const Caller caller(rank);
  rank.Barrier();
  if (rank.index() == 0) {
    RequireOnlyDeviceIsBlamed(
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                     {"device 2 did not arrive", "clique creation"},
                     [&] { client::MakeClique(hasty, 2, {0}, -1); }),
        2);
    client::Clique_Cancel({.clique = rank.clique()});
  } else if (rank.index() == 1) {
    RequireError(COTERIE_CODE_CANCELLED, {}, [&] { caller.Recv(2); });
  }
  rank.Barrier();
}

// Rank 1 may only have posted its receive early, so rank 0 is not blamed.
RANK_TEST(ACycleThroughAnotherCliqueBlamesTheRankThatIsMissingHere,
          target.Name() == "host_processes_2") {
  rank.Rejoin(ShortTimeout(rank.target()));
  const client::Client patient = rank.MakeClient(Patient());
  const client::Clique other = Form(rank, patient);
  const Caller elsewhere(rank, other.get(), rank.index());
  if (rank.index() == 1) return elsewhere.Recv(0);
  RequireBlame(RequireDeadline(rank.clique(), {"deadlock"},
                               [&] { Caller(rank).Barrier(); }),
               {1});
  elsewhere.Send(1);
}

}  // namespace
}  // namespace coterie::test
