// What the backends make of different machines: their links, their driver, and
// what is missing on them. The plugin asks the driver and NVML only once, so
// each machine gets a process of its own.
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "clients/common/device.h"
#include "clients/common/temporary_directory.h"
#include "coterie/coterie.hpp"
#include "tests/support/child_process.h"
#include "tests/support/fake_control.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

using Variables = std::map<std::string, std::string>;
using Warnings = std::vector<std::string>;

void OnMachine(const Variables& variables, const std::function<void()>& body) {
  ChildProcess child([&] {
    for (const auto& [name, value] : variables)
      setenv(name.c_str(), value.c_str(), /*replace=*/1);
    body();
  });
  EXPECT_EQ(child.Wait(), 0) << testing::PrintToString(variables);
}

client::Client MakeLoggingClient(const client::Options& options,
                                 Warnings& warnings) {
  std::vector<Coterie_Option> named;
  named.reserve(options.size());
  for (const auto& [name, value] : options)
    named.push_back({name.c_str(), value.c_str()});
  const auto log = [](Coterie_LogLevel level, const char* text, void* list) {
    if (level == COTERIE_LOG_WARNING)
      static_cast<Warnings*>(list)->emplace_back(text);
  };
  return client::Client(client::Client_Create({.options = named.data(),
                                               .num_options = named.size(),
                                               .log = log,
                                               .log_user_arg = &warnings})
                            .client);
}

void RequireOnlyWarning(const Warnings& warnings, const std::string& mention) {
  RequireEqual(warnings.size(), mention.empty() ? 0U : 1U);
  if (!mention.empty() && warnings[0].find(mention) == std::string::npos)
    Fail(Cat("the warning is \"", warnings[0], "\", without ", mention));
}

// A job on an emulated machine, and what must become of it.
struct Job {
  int num_ranks = 3;
  client::Options options;
  std::string small_sum;  // The algorithm of a sum of one element.
  bool has_peer_access = true;
  std::string warning;  // Part of the job's only warning, if it has one.
};

void RunRank(const Job& job, int rank, const std::string& store_directory) {
  client::Options options = job.options;
  options.emplace_back("store_directory", store_directory);
  Warnings warnings;
  const client::Client client = MakeLoggingClient(options, warnings);
  // A second clique repeats no warning.
  for (int id = 0; id < (job.warning.empty() ? 1 : 2); ++id) {
    const client::Clique clique =
        client::MakeClique(client, job.num_ranks, {rank}, id);
    const auto communicator = client::GetCommunicator(clique, rank);
    const auto info = [&] {
      return client::Communicator_GetInfo({.communicator = communicator.get()});
    };
    const auto device = client::MakeCudaDevice(info().device_ordinal);
    const client::Device::Memory value = device->Allocate(sizeof(int32_t));
    int32_t bits = 1 << rank;
    device->Upload(value.get(), &bits, sizeof bits);
    client::Communicator_AllReduce({.communicator = communicator.get(),
                                    .send = {value.get(), sizeof bits},
                                    .recv = {value.get(), sizeof bits},
                                    .count = 1,
                                    .element_type = COTERIE_TYPE_S32,
                                    .launch = device->launch()});
    device->Download(&bits, value.get(), sizeof bits);
    RequireEqual(bits, (1 << job.num_ranks) - 1);
    RequireEqual(info().last_algorithm, job.small_sum);
    RequireEqual(
        client::Clique_GetInfo({.clique = clique.get()}).has_peer_access,
        job.has_peer_access);
  }
  RequireOnlyWarning(warnings, rank == 0 ? job.warning : "");
}

// The machine has four GPUs, unless `variables` says otherwise.
void ExpectJob(Variables variables, const Job& job) {
  variables.try_emplace("FAKE_CUDA_DEVICES", "4");
  variables.try_emplace("COTERIE_TIMEOUT", "30s");
  const client::TemporaryDirectory store;
  OnMachine(variables, [&] {
    std::vector<std::future<void>> ranks;
    ranks.reserve(job.num_ranks);
    for (int rank = 0; rank < job.num_ranks; ++rank) {
      ranks.push_back(
          std::async(std::launch::async, RunRank, job, rank, store.path()));
    }
    for (std::future<void>& rank : ranks) rank.get();
  });
}

constexpr char kByPeer[] = "peer/packets";
constexpr char kByNccl[] = "nccl/native";

TEST(EmulatedMachine, PeerTakesSmallCallsWhereNvlinkJoinsEveryPair) {
  for (const char* links : {"nvswitch", "nvlink"})
    ExpectJob({{"FAKE_CUDA_LINKS", links}}, {.small_sum = kByPeer});
}

TEST(EmulatedMachine, TheCliquesOwnGpusDecideAndNotTheirOrdinals) {
  const auto pair_on = [](const char* gpus, const char* algorithm) {
    ExpectJob(
        {{"FAKE_CUDA_LINKS", "nvlink_pairs"}, {"CUDA_VISIBLE_DEVICES", gpus}},
        {.num_ranks = 2, .small_sum = algorithm});
  };
  pair_on("3,2,0", kByPeer);
  pair_on("1,2,0", kByNccl);
}

TEST(EmulatedMachine, OverPcieNcclTakesAllButTwoGpusOfOneSwitch) {
  ExpectJob({{"FAKE_CUDA_LINKS", "pcie_switch"}},
            {.num_ranks = 2, .small_sum = kByPeer});
  ExpectJob({{"FAKE_CUDA_LINKS", "pcie_switch"}}, {.small_sum = kByNccl});
  // A trial transfer would stall here, so these jobs must not make one.
  for (const char* links : {"pcie_host_bridge", "pcie"}) {
    ExpectJob({{"FAKE_CUDA_LINKS", links}, {"FAKE_CUDA_ONE_QUEUE", "1"}},
              {.num_ranks = 2, .small_sum = kByNccl});
  }
}

TEST(EmulatedMachine, TheUsersChoiceOfPeerHoldsOverPcie) {
  const Variables pcie = {{"FAKE_CUDA_LINKS", "pcie"}};
  ExpectJob(pcie, {.options = {{"backend", "peer"}}, .small_sum = kByPeer});
  ExpectJob(pcie, {.options = {{"algorithm", "two_shot"}},
                   .small_sum = "peer/two_shot"});
  const client::TemporaryDirectory folder;
  const std::string file = folder.path() + "/tuning.json";
  std::ofstream(file) << R"({"format": "coterie.tuning", "version": 1, "rules":
      [{"topology": "separate_gpus", "op": "all_reduce", "algorithm": "one_shot"}]})";
  ExpectJob(pcie,
            {.options = {{"tuning_file", file}}, .small_sum = "peer/one_shot"});
}

TEST(EmulatedMachine, NcclsSettingsTurnPeerOffWithoutAWarning) {
  const Job without_peer = {.small_sum = kByNccl, .has_peer_access = false};
  ExpectJob({{"NCCL_P2P_DISABLE", "1"}}, without_peer);
  ExpectJob({{"NCCL_P2P_LEVEL", "loc"}}, without_peer);
  ExpectJob({{"NCCL_P2P_LEVEL", "NVL"}}, {.small_sum = kByPeer});
  ExpectJob({{"NCCL_P2P_LEVEL", "NVL"}, {"FAKE_CUDA_LINKS", "pcie_switch"}},
            {.num_ranks = 2, .small_sum = kByNccl, .has_peer_access = false});
  ExpectJob({{"NCCL_P2P_DISABLE", "1"}, {"FAKE_CUDA_DEVICES", "1"}},
            {.num_ranks = 2, .small_sum = kByPeer});
  OnMachine({{"NCCL_P2P_DISABLE", "1"}, {"FAKE_CUDA_DEVICES", "2"}}, [] {
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"NCCL_P2P_DISABLE=1"}, [] {
      client::MakeClique(client::MakeClient({{"backend", "peer"}}), 2);
    });
  });
}

TEST(EmulatedMachine, AFallbackThatCostsSpeedIsReportedOnce) {
  ExpectJob({{"FAKE_NVML_FAIL", "nvmlInit_v2"}},
            {.small_sum = kByNccl, .warning = "without NVML: nvmlInit failed"});
  ExpectJob({{"FAKE_CUDA_LINKS", "none"}}, {.small_sum = kByNccl,
                                            .has_peer_access = false,
                                            .warning = "no peer access"});
  ExpectJob({{"FAKE_CUDA_FAIL", "cuMemImportFromShareableHandle"}},
            {.small_sum = kByNccl,
             .has_peer_access = false,
             .warning = "cuMemImportFromShareableHandle"});
  for (const char* links : {"nvswitch", "pcie"}) {
    ExpectJob({{"FAKE_CUDA_LINKS", links}},
              {.options = {{"nccl_library", "/no/such/libnccl.so"}},
               .small_sum = kByPeer,
               .warning = "/no/such/libnccl.so"});
  }
}

TEST(EmulatedMachine, CudaDoesWithoutAnNcclThatCannotConnect) {
  ExpectJob(
      {{"FAKE_CUDA_LINKS", "nvswitch"}, {"FAKE_NCCL_CANNOT_CONNECT", "1"}},
      {.small_sum = kByPeer, .warning = "NCCL is not available"});
}

TEST(EmulatedMachine, OnlyACliqueWithNewGpusConnectsNcclAtOnce) {
  OnMachine({{"FAKE_CUDA_LINKS", "nvswitch"}, {"FAKE_CUDA_DEVICES", "4"}}, [] {
    const client::Client client = client::MakeClient({{"backend", "cuda"}});
    std::vector<client::Clique> cliques;
    for (const auto& [num_ranks, num_connected] :
         {std::pair(3, 3), {3, 3}, {2, 3}, {4, 7}}) {
      cliques.push_back(client::MakeClique(client, num_ranks));
      RequireEqual(COTERIE_FAKE(FakeNcclCountConnected)(), num_connected);
    }
  });
}

TEST(EmulatedMachine, TheDriverAloneTellsThatPeerAccessIsMissing) {
  ExpectJob({{"FAKE_CUDA_LINKS", "none"}, {"FAKE_NVML_FAIL", "nvmlInit_v2"}},
            {.small_sum = kByNccl,
             .has_peer_access = false,
             .warning = "no peer access"});
  OnMachine({{"FAKE_CUDA_LINKS", "none"}, {"FAKE_CUDA_DEVICES", "2"}}, [] {
    RequireError(COTERIE_CODE_INTERNAL, {"cuMemSetAccess"}, [] {
      client::MakeClique(client::MakeClient({{"backend", "peer"}}), 2);
    });
  });
}

TEST(EmulatedMachine, RanksOfOneGpuMissNeitherNcclNorNvml) {
  ExpectJob({{"FAKE_CUDA_DEVICES", "1"},
             {"FAKE_NCCL_REFUSE", "1"},
             {"FAKE_NVML_FAIL", "nvmlInit_v2"}},
            {.num_ranks = 2, .small_sum = kByPeer});
}

TEST(EmulatedMachine, NvlinkShowsWhereNvmlCannotListTheLinks) {
  ExpectJob({{"FAKE_NVML_FAIL", "nvmlDeviceGetNvLinkState"}},
            {.small_sum = kByPeer});
}

void RequireAutoIsHost(const std::string& warning) {
  Warnings warnings;
  const client::Client client = MakeLoggingClient({}, warnings);
  RequireEqual(client::Client_GetInfo({.client = client.get()}).backend,
               std::string("host"));
  RequireOnlyWarning(warnings, warning);
}

TEST(EmulatedMachine, AGpuWithAnOldDriverIsAnErrorExceptOnHost) {
  // 804 is CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE.
  for (const Variables& old : {Variables{{"FAKE_CUDA_DRIVER_VERSION", "12080"}},
                               Variables{{"FAKE_CUDA_INIT_ERROR", "804"}}}) {
    OnMachine(old, [] {
      RequireError(COTERIE_CODE_UNAVAILABLE,
                   {"too old", "CUDA 13.0", "580", "backend=host"},
                   [] { client::MakeClient({}); });
      RequireError(COTERIE_CODE_UNAVAILABLE, {"too old", "CUDA 13.0"},
                   [] { client::MakeClient({{"backend", "cuda"}}); });
      client::MakeClique(client::MakeClient({{"backend", "host"}}), 2);
    });
  }
}

TEST(EmulatedMachine, ADriverTooOldForTheKernelsPtxIsNamedWithTheGpu) {
  // 222 is CUDA_ERROR_UNSUPPORTED_PTX_VERSION.
  OnMachine({{"FAKE_CUDA_MODULE_ERROR", "222"}}, [] {
    RequireError(COTERIE_CODE_UNAVAILABLE,
                 {"(sm_90)", "nccl too", "a driver for CUDA 13.",
                  "-Dgpu_architectures=90"},
                 [] { client::MakeClique(client::MakeClient({}), 1); });
  });
}

TEST(EmulatedMachine, AutoIsHostWithoutAGpuAndWarnsOfABrokenDriver) {
  OnMachine(
      {{"FAKE_CUDA_DRIVER_VERSION", "12080"}, {"CUDA_VISIBLE_DEVICES", ""}},
      [] { RequireAutoIsHost(""); });
  // 802 is CUDA_ERROR_SYSTEM_NOT_READY.
  OnMachine({{"FAKE_CUDA_INIT_ERROR", "802"}},
            [] { RequireAutoIsHost("cannot start"); });
}

}  // namespace
}  // namespace coterie::test
