// What keeps multicast safe on the fake driver: its trial transfer, its budget
// and switches, and the order of unbinding.
#include "tests/backends/gpu/emulated_multicast.h"

#include <fstream>
#include <optional>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "tests/support/faults.h"
#include "tests/support/program_spec.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

bool IsPairOfProcesses(const Target& target) {
  return target.Name() == "peer_processes_2";
}

client::Multimem MakeInHardware(const Rank& rank, const Block& block) {
  return MakeMultimem(rank.communicator(), block.whole(),
                      COTERIE_MULTIMEM_NEED_HARDWARE);
}

RANK_TEST(AllFallBackWhenTheTrialTransferIsWrong, HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    const int last = rank.size() - 1;
    WithVariable(rank, "FAKE_CUDA_FAIL", Cat("multimem.st@", last), [&] {
      RequireFallback(rank, block.whole(), "did not arrive");
    });
    WithVariable(rank, "FAKE_CUDA_FAIL", Cat("multimem.ld_reduce@", last), [&] {
      RequireFallback(rank, block.whole(), "wrong sum");
      REQUIRE(SumFloats(rank) != "peer/multimem");
    });
  });
}

RANK_TEST(ASlowTrialTransferIsAnErrorAndNoFallback, IsPairOfProcesses(target)) {
  RequireClean(rank, [&] {
    rank.Rejoin(Impatient(rank.target()));
    const Block block(rank);
    WithVariable(rank, "FAKE_CUDA_FAIL", "multimem.stall", [&] {
      RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"trial transfer"},
                   [&] { Register(rank.communicator(), block.whole()); });
    });
    client::Clique_CheckHealth({.clique = rank.clique()});
  });
}

RANK_TEST(AnOptionTurnsMulticastOff, IsPairOfProcesses(target)) {
  RequireClean(rank, [&] {
    const client::Client one_sided =
        rank.MakeClient({{"multicast", rank.index() == 0 ? "on" : "off"}});
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"multicast=false"}, [&] {
      client::MakeClique(one_sided, rank.size(), {rank.index()});
    });
    rank.Rejoin({{"multicast", "false"}});
    RequireFallback(rank, Block(rank).whole(), "the option multicast");
    RequireEqual(SumFloats(rank), "peer/direct");
  });
}

RANK_TEST(OneRanksNcclSettingTurnsMulticastOff, IsPairOfProcesses(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    const client::TemporaryDirectory folder;
    const std::string path = folder.path() + "/nccl.conf";
    if (rank.index() == 1) std::ofstream(path) << "NCCL_NVLS_ENABLE=0\n";
    WithVariable(rank, "NCCL_CONF_FILE", path, [&] {
      RequireFallback(rank, block.whole(), "rank 1 has NCCL_NVLS_ENABLE=0");
      WithVariable(rank, "NCCL_NVLS_ENABLE", "2",
                   [&] { RequireHardware(rank, block.whole()); });
    });
  });
}

RANK_TEST(CliquesShareOneBudget,
          target.backend == "peer" && HasMulticast(target)) {
  RequireClean(rank, [&] {
    const Block block(rank);
    const OwnClique other(rank);
    std::vector<client::Multimem> made(4 * rank.size() - 1);
    for (client::Multimem& multimem : made)
      multimem = MakeInHardware(rank, block);
    client::SymmetricMemory last =
        Register(other.communicator.get(), block.whole());
    REQUIRE(InfoOf(last).multimem_address != nullptr);
    RequireFallback(rank, block.whole(), "budget");

    // Every rank's share must have room.
    if (rank.index() == 0) last.reset();
    RequireFallback(rank, block.whole(), "budget");
    last.reset();
    MakeInHardware(rank, block);
  });
}

// When the objects behind such handles are freed varies from run to run.
RANK_TEST(DestroyedHandlesNeverCauseAFallback, IsPairOfProcesses(target)) {
  RequireClean(rank, [&] {
    rank.Rejoin(Impatient(rank.target()));
    const Block block(rank);
    const auto hold_by_graph = [&] {
      const client::SymmetricMemory memory =
          Register(rank.communicator(), block.whole());
      REQUIRE(InfoOf(memory).multimem_address != nullptr);
      return rank.device().Capture([&] {
        client::Communicator_AllReduce({.communicator = rank.communicator(),
                                        .send = {block.data, block.size},
                                        .recv = block.whole(),
                                        .count = 1,
                                        .element_type = COTERIE_TYPE_F32,
                                        .launch = rank.device().launch()});
      });
    };
    std::vector<client::Device::Graph> graphs(8 * rank.size());
    for (client::Device::Graph& graph : graphs) graph = hold_by_graph();
    RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"outlived their handles"},
                 hold_by_graph);
    graphs.pop_back();
    hold_by_graph();
  });
}

RANK_TEST(AProgramsOldBindingsNeverCauseAFallback, IsPairOfProcesses(target)) {
  constexpr uint64_t kResultWords = 10;
  const ProgramSpec spec = {
      .num_replicas = 2,
      .devices = {0, 1},
      .sizes = {kGranularity, 4 * kResultWords},
      .groupings = {Everyone()},
      .steps = {{.kind = COTERIE_THUNK_METADATA,
                 .parameters = {Words(0, 0, 64, COTERIE_MEMORY_COLLECTIVE)},
                 .result = Words(1, 0, kResultWords)}}};
  RequireClean(rank, [&] {
    const client::Program program = spec.Build();
    const client::Executor executor(
        client::Executor_Create({.client = rank.client(),
                                 .program = program.get(),
                                 .device = rank.index(),
                                 .device_ordinal = rank.device_ordinal()})
            .executor);
    const Block result(rank);
    // Each graph keeps the multimem of one binding, and they outnumber the
    // budget.
    std::vector<client::Device::Graph> graphs(4 * rank.size() + 1);
    for (client::Device::Graph& graph : graphs) {
      const Block parameter(rank);
      const Coterie_Buffer buffers[] = {{parameter.data, spec.sizes[0]},
                                        {result.data, spec.sizes[1]}};
      const auto run = [&] {
        client::Executor_Run({.executor = executor.get(),
                              .buffers = buffers,
                              .num_buffers = std::size(buffers),
                              .launch = rank.device().launch()});
      };
      run();
      Coterie_KernelMetadataHeader header;
      rank.device().Download(&header, result.data, sizeof header);
      REQUIRE(header.multimem_address != nullptr);
      graph = rank.device().Capture(run);
    }
  });
}

RANK_TEST(ARankThatLeavesStaysBoundForItsPeers, HasMulticast(target)) {
  for (const bool fails : {false, true}) {
    RequireClean(rank, [&] {
      constexpr uint32_t kMark = 0x600d;
      std::optional<OwnClique> own(rank);
      Block block(rank);
      *reinterpret_cast<uint32_t*>(block.data) = kMark;
      client::Multimem multimem =
          MakeMultimem(own->communicator.get(), block.whole(),
                       COTERIE_MULTIMEM_NEED_HARDWARE);
      rank.Barrier();
      if (rank.index() == 0) {
        if (fails) client::Clique_Abort({.clique = own->clique.get()});
        multimem.reset();
        block.allocation.reset();
        own.reset();
        LetAWaitBegin();
      }
      rank.Barrier();
      if (rank.index() != 0) {
        const void* address = InfoOf(multimem).address;
        uint32_t word = 0;
        REQUIRE(COTERIE_FAKE(FakeCudaIsWhollyBound)(address));
        REQUIRE(COTERIE_FAKE(FakeCudaReadMulticast)(0, address, &word));
        RequireEqual(word, kMark);
      }
      rank.Barrier();
    });
  }
}

RANK_TEST(AliasFencesDoNotGrowWithTheChunks, IsPairOfProcesses(target)) {
  RequireClean(rank, [&] {
    const auto count_fences = [&](size_t num_floats) {
      const int before = COTERIE_FAKE(FakeCudaCountAliasFences)();
      RequireEqual(SumFloats(rank, num_floats), "peer/multimem");
      return COTERIE_FAKE(FakeCudaCountAliasFences)() - before;
    };
    // Both calls are long enough to use every channel.
    const int with_few_chunks = count_fences(size_t{1} << 19);
    REQUIRE(with_few_chunks > 0);
    RequireEqual(count_fences(size_t{1} << 21), with_few_chunks);
  });
}

RANK_TEST(WindowsWorkWithFabricHandlesAndWithoutImex,
          target.Name() == "nccl_processes_2" || IsPairOfProcesses(target)) {
  RequireClean(rank, [&] {
    const auto register_new_memory = [&] {
      Register(rank.communicator(), Block(rank).whole());
      client::Clique_CheckHealth({.clique = rank.clique()});
    };
    WithVariable(rank, "FAKE_CUDA_FABRIC", "1", [&] {
      register_new_memory();
      WithVariable(rank, "FAKE_CUDA_NO_IMEX", "1", register_new_memory);
    });
  });
}

}  // namespace
}  // namespace coterie::test
