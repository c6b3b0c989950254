// The handles for users' kernels may be destroyed in any order, and each rank
// in an order of its own.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "coterie/coterie.hpp"
#include "coterie/kernel_abi.h"
#include "tests/support/checked_call.h"
#include "tests/support/inputs.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

TESTS_NEED_ONE_MACHINE(KernelHandles);

using Destroyers = std::vector<std::function<void()>>;

constexpr size_t kRankMarkSize = 8;

// One handle of each kind, all of one Allocation.
class Handles {
 public:
  // Collective. A null communicator means the rank's.
  Handles(Rank& rank, size_t size, Coterie_Communicator* communicator = nullptr)
      : rank_(rank),
        buffer_(rank, size),
        registry_(rank),
        marks_{.count = kRankMarkSize, .seed = rank.NextSeed()} {
    Write(rank, buffer_.range.data, marks_.Of(rank.index()));
    memory_ = MakeSymmetricMemory(
        rank, {.communicator = communicator, .range = buffer_.range});
    device_communicator_ = MakeDeviceCommunicator(rank, 1, communicator);
    registry_.Request(buffer_.range, communicator);
    registry_.Build();
    multimem_ = registry_.Get(buffer_.range, communicator);
    metadata_ = MakeMetadata(
        rank, {buffer_.range},
        {.communicator = communicator, .multimem = multimem_.get()});
  }

  Coterie_Buffer range() const { return buffer_.range; }

  Destroyers AllButTheAllocation() {
    return {[this] { memory_.reset(); },
            [this] { device_communicator_.reset(); },
            [this] { registry_.Destroy(); }, [this] { multimem_.reset(); },
            [this] { metadata_.reset(); }};
  }

  Destroyers All() {
    Destroyers all = AllButTheAllocation();
    all.emplace_back([this] { buffer_.allocation.reset(); });
    return all;
  }

  // What is left must still lead to every rank's memory, whatever that rank has
  // destroyed by now.
  void RequireSurvivorsWork() const {
    if (buffer_.allocation) RequireMark(buffer_.range.data, rank_.index());
    // NCCL's own mappings of a window last only while all ranks keep it.
    if (memory_ && !rank_.HasOnlyNccl())
      RequireMarks(ArgumentOf(memory_).peer_addresses);
    if (multimem_) RequireMarks(ArgumentOf(multimem_).peer_addresses);
    if (metadata_) RequireMarks(InfoOf(metadata_).addresses);
    if (device_communicator_ && !rank_.HasOnlyNccl()) {
      const Coterie_KernelCommunicator argument =
          ArgumentOf(device_communicator_);
      for (int peer = 0; peer < rank_.size(); ++peer) {
        REQUIRE(Read(rank_, argument.barriers[peer], 8) == Bytes(8));
      }
    }
  }

 private:
  void RequireMark(const void* address, int owner) const {
    REQUIRE(Read(rank_, address, kRankMarkSize) == marks_.Of(owner));
  }

  void RequireMarks(void* const* addresses) const {
    for (int peer = 0; peer < rank_.size(); ++peer)
      RequireMark(addresses[peer], peer);
  }

  const Rank& rank_;
  SharedBuffer buffer_;
  Registry registry_;
  Inputs marks_;
  client::SymmetricMemory memory_;
  client::DeviceCommunicator device_communicator_;
  client::Multimem multimem_;
  client::KernelMetadata metadata_;
};

// Differently on each rank.
Destroyers Shuffled(Rank& rank, Destroyers destroyers) {
  std::ranges::shuffle(destroyers,
                       std::mt19937_64(Hash(rank.NextSeed(), rank.index())));
  return destroyers;
}

// Where handles are cheap to make. The ranks divide the orders among them.
RANK_TEST(KernelHandlesGoInEveryOrder,
          target.Name() == "host_threads_3" ||
              (!kSanitized && (target.Name() == "peer_threads_3" ||
                               target.Name() == "nccl_threads_3"))) {
  if (rank.target().on_real_gpu())
    throw Skip("720 orders take a real driver too long");
  std::vector<size_t> order = {0, 1, 2, 3, 4, 5};
  const auto advance = [&](int steps) {
    bool has_more = true;
    while (steps-- > 0) has_more &= std::ranges::next_permutation(order).found;
    return has_more;
  };
  advance(rank.index());
  do {
    Handles handles(rank, kPage);
    const Destroyers destroyers = handles.All();
    for (const size_t index : order) {
      destroyers.at(index)();
      handles.RequireSurvivorsWork();
    }
  } while (advance(rank.size()));
}

RANK_TEST(KernelHandlesOutliveTheirClique, HasThreeRanks(target)) {
  const bool is_slow = kSanitized || rank.target().on_real_gpu();
  for (int round = 0; round < (is_slow ? 2 : 8); ++round) {
    OwnClique own(rank);
    Handles handles(rank, kPage, own.communicator.get());
    Destroyers destroyers = {[&] { own.client.reset(); },
                             [&] { own.clique.reset(); },
                             [&] { own.communicator.reset(); }};
    const Destroyers rest = Shuffled(rank, handles.All());
    destroyers.insert(destroyers.end(), rest.begin(), rest.end());
    // In the first round, all that the handles came from goes before them.
    if (round > 0) destroyers = Shuffled(rank, destroyers);
    for (const auto& destroy : destroyers) {
      destroy();
      handles.RequireSurvivorsWork();
    }
    rank.Barrier();
  }
}

RANK_TEST(DestroyingKernelHandlesSparesACollectiveInFlight,
          HasThreeRanks(target)) {
  Coterie_Stream* stream = rank.side_stream();
  // Large enough to skip staging.
  const Call call = {.type = COTERIE_TYPE_U32, .count = size_t{1} << 18};
  for (int early_rank = 0; early_rank < rank.size(); ++early_rank) {
    Handles handles(rank, 3 * call.count * sizeof(uint32_t));
    const Destroyers destroyers = Shuffled(rank, handles.AllButTheAllocation());
    const SymmetricArena arena(rank, handles.range());
    // NCCL connects ranks during the first call of a kind, which then blocks.
    Check(rank, call);
    const CheckedCall checked(rank, call);
    rank.Barrier();

    if (rank.index() != early_rank) rank.Barrier();
    const client::Event event = checked.LaunchWithEvent({.stream = stream});
    for (const auto& destroy : destroyers) destroy();
    if (rank.index() == early_rank) rank.Barrier();
    client::Event_Await({.event = event.get()});
    checked.Verify();
    rank.Barrier();
  }
}

}  // namespace
}  // namespace coterie::test
