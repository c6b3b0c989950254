// One rank's GPU fails it while a clique forms, and the rank stays alive.
#include <cstdint>

#include "coterie/coterie.hpp"
#include "tests/backends/gpu/emulated_memory.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

void RequireFormsAndSums(Rank& rank, const client::Client& client) {
  const client::Clique clique =
      client::MakeClique(client, rank.size(), {rank.index()});
  const client::Device::Memory value = rank.Allocate(sizeof(int32_t));
  int32_t bits = 1 << rank.index();
  rank.device().Upload(value.get(), &bits, sizeof bits);
  client::Communicator_AllReduce(
      {.communicator = client::GetCommunicator(clique, rank.index()).get(),
       .send = {value.get(), sizeof bits},
       .recv = {value.get(), sizeof bits},
       .count = 1,
       .element_type = COTERIE_TYPE_S32,
       .launch = rank.device().launch()});
  rank.device().Download(&bits, value.get(), sizeof bits);
  RequireEqual(bits, (1 << rank.size()) - 1);
  rank.Barrier();
}

RANK_TEST(OneRanksFailedAllocationFailsAllAndARetryWorks,
          HasThreeRanks(target) && target.backend == "peer") {
  RequireClean(rank, [&] {
    const client::Client client = rank.MakeClient(Patient());
    for (const char* step :
         {"cuMemCreate", "cuMemAddressReserve", "cuMemMap", "cuMemSetAccess",
          "cuMemExportToShareableHandle", "cuMemImportFromShareableHandle"}) {
      WithVariable(rank, "FAKE_CUDA_FAIL", Cat(step, "@1"), [&] {
        RequireBlame(RequireError(COTERIE_CODE_RESOURCE_EXHAUSTED, {step},
                                  [&] { RequireFormsAndSums(rank, client); }),
                     {1});
      });
      RequireFormsAndSums(rank, client);
    }
  });
}

RANK_TEST(OneRanksFailureInNcclFailsAllAndARetryWorks,
          HasThreeRanks(target) && target.backend == "nccl") {
  RequireClean(rank, [&] {
    const client::Client client = rank.MakeClient(Patient());
    WithVariable(rank, "FAKE_NCCL_FAIL_RANK", "1", [&] {
      RequireBlame(RequireError(COTERIE_CODE_INTERNAL, {"NCCL failed"},
                                [&] { RequireFormsAndSums(rank, client); }),
                   {1});
    });
    RequireFormsAndSums(rank, client);
  });
}

// The GPUs claim peer access, but a kernel hears nothing from the other's.
// That may be only a delay, so a fallback would make the routes depend on
// timing.
RANK_TEST(AStalledTrialTransferIsAnErrorAndChangesNoRoute,
          target.Name() == "cuda_threads_2") {
  const client::Client client = rank.MakeClient({{"timeout", "2s"}});
  WithVariable(rank, "FAKE_CUDA_ONE_QUEUE", "1", [&] {
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED,
                 {"heard nothing from rank", "NCCL_P2P_DISABLE=1"}, [&] {
                   client::MakeClique(client, rank.size(), {rank.index()});
                 });
  });
}

}  // namespace
}  // namespace coterie::test
