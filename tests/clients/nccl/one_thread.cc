// One thread that makes the calls of all the ranks, in groups.
#include "tests/clients/nccl/rank.h"

namespace coterie::nccl_client {
namespace {

using Ranks = std::vector<std::unique_ptr<Rank>>;

void ForAllInGroup(const Ranks& ranks,
                   const std::function<ncclResult_t(const Rank&)>& call) {
  EXPECT_OK(ncclGroupStart());
  for (const auto& rank : ranks) EXPECT_OK(call(*rank));
  EXPECT_OK(ncclGroupEnd());
}

void CheckAllSums(const Ranks& ranks, const std::vector<ncclComm_t>& comms,
                  size_t count) {
  for (const auto& rank : ranks) {
    rank->Write(rank->input, rank->Input(count));
    rank->Write(rank->output, Numbers(count));
  }
  ForAllInGroup(ranks, [&](const Rank& rank) {
    return ncclAllReduce(rank.input, rank.output, count, ncclInt32, ncclSum,
                         comms[rank.rank], rank.stream);
  });
  for (const auto& rank : ranks)
    EXPECT(rank->Read(rank->output, count) == rank->Sum(count));
}

}  // namespace

void DriveAllRanks(const Ranks& ranks, bool splits) {
  std::vector<ncclComm_t> comms(ranks.size());
  Numbers ordinals;
  for (const auto& rank : ranks) ordinals.push_back(rank->ordinal);
  EXPECT_OK(ncclCommInitAll(comms.data(), ranks.size(), ordinals.data()));
  CheckAllSums(ranks, comms, 100);
  CheckAllSums(ranks, comms, Rank::kCapacity);
  if (splits) {
    std::vector<ncclComm_t> children(ranks.size());
    ForAllInGroup(ranks, [&](const Rank& rank) {
      return ncclCommSplit(comms[rank.rank], 0, rank.rank, &children[rank.rank],
                           nullptr);
    });
    CheckAllSums(ranks, children, 100);
    ForAllInGroup(ranks, [&](const Rank& rank) {
      return ncclCommAbort(children[rank.rank]);
    });
  }
  for (const auto& rank : ranks) {
    int ordinal = -1;
    EXPECT_OK(ncclCommCuDevice(comms[rank->rank], &ordinal));
    EXPECT(ordinal == rank->ordinal);
    EXPECT_OK(ncclCommDestroy(comms[rank->rank]));
  }
}

}  // namespace coterie::nccl_client
