#include "tests/bench/kernel_ranks.h"

#include <nccl_device.h>

#include <cstring>
#include <exception>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "coterie/kernel_abi.h"
#include "tests/bench/nccl_variables.h"

namespace coterie::bench {
namespace {

void RequireRealGpu(const std::string& backend) {
  const client::Client probe = client::MakeClient({{"backend", "host"}});
  const auto found = client::Client_GetCapabilities({.client = probe.get()});
  for (const auto& [name, detail, available] :
       std::span(found.capabilities, found.num_capabilities)) {
    if (name == "backend." + backend && !available) throw Unsupported(detail);
    if (absl::StartsWith(name, "device.") &&
        absl::StrContains(detail, "emulated")) {
      throw Unsupported("an emulated GPU cannot run a fatbin");
    }
  }
}

client::Clique MakeNcclClique(const client::Client& client, int num_ranks) {
  const int num_devices =
      client::Client_GetInfo({.client = client.get()}).num_devices;
  SetNcclVariables(num_ranks, num_devices);
  try {
    return client::MakeClique(client, num_ranks);
  } catch (const client::Error& error) {
    if (num_ranks <= num_devices) throw;
    throw Unsupported(
        absl::StrCat("ranks that share a GPU need NCCL 2.32: ", error.what()));
  }
}

template <typename Layout>
Layout Unpack(const Coterie_KernelArgument& argument, Coterie_KernelAbi abi) {
  if (argument.abi != abi || argument.size != sizeof(Layout)) {
    throw std::runtime_error(
        absl::StrCat("the device communicator has ABI ", argument.abi, " and ",
                     argument.size, " bytes, but the kernel takes ABI ", abi,
                     " and ", sizeof(Layout), " bytes"));
  }
  Layout layout;
  std::memcpy(&layout, argument.data, sizeof layout);
  return layout;
}

void RequirePlace(std::pair<int, int> packed, std::pair<int, int> expected) {
  if (packed == expected) return;
  throw std::runtime_error(absl::StrCat("rank ", expected.first, " of ",
                                        expected.second,
                                        " got the device communicator of rank ",
                                        packed.first, " of ", packed.second));
}

void CheckArgument(const KernelRank& rank, const KernelSetup& setup) {
  const std::pair place(rank.index, setup.num_ranks);
  if (setup.backend == "peer") {
    const auto ours = Unpack<Coterie_KernelCommunicator>(
        rank.argument, COTERIE_KERNEL_ABI_COTERIE);
    return RequirePlace({ours.rank, ours.num_ranks}, place);
  }
  const auto nccl = Unpack<ncclDevComm>(rank.argument, COTERIE_KERNEL_ABI_NCCL);
  RequirePlace({nccl.rank, nccl.nRanks}, place);
  // NCCL's barrier would quietly leave the others out.
  if (nccl.lsaSize != setup.num_ranks) {
    throw Unsupported(absl::StrCat("NCCL lets only ", nccl.lsaSize,
                                   " ranks address each other"));
  }
}

}  // namespace

KernelRanks::KernelRanks(const KernelSetup& setup) {
  RequireRealGpu(setup.backend);
  client_ =
      client::MakeClient({{"backend", setup.backend}, {"timeout", "30s"}});
  clique_ = setup.backend == "nccl"
                ? MakeNcclClique(client_, setup.num_ranks)
                : client::MakeClique(client_, setup.num_ranks);
  // Streams take hardware queues in turn, so these are made in a row.
  for (int index = 0; index < setup.num_ranks; ++index) {
    client::Communicator communicator = client::GetCommunicator(clique_, index);
    const int ordinal =
        client::Communicator_GetInfo({.communicator = communicator.get()})
            .device_ordinal;
    auto device = client::MakeCudaDevice(ordinal);
    const client::CudaKernel kernel(*device, setup.fatbin, setup.kernel_name);
    ranks_.push_back(
        {index, ordinal, std::move(communicator), std::move(device), kernel});
  }
  try {
    CreateDeviceCommunicators(setup);
  } catch (const client::Error& error) {
    const bool is_other_nccl = absl::StrContains(error.what(), "nccl_version");
    if (error.code() != COTERIE_CODE_UNIMPLEMENTED && !is_other_nccl) throw;
    throw Unsupported(error.what());
  }
  for (const KernelRank& rank : ranks_) CheckArgument(rank, setup);
}

void KernelRanks::CreateDeviceCommunicators(const KernelSetup& setup) {
  const Coterie_DeviceRequirements requirements = {
      .struct_size = Coterie_DeviceRequirements_STRUCT_SIZE,
      .lsa_barrier_count = setup.barrier_count,
      .nccl_version = NCCL_VERSION_CODE};
  OnEveryRank([&](KernelRank& rank) {
    rank.device_communicator.reset(client::DeviceCommunicator_Create(
                                       {.communicator = rank.communicator.get(),
                                        .requirements = &requirements})
                                       .device_communicator);
    rank.argument = client::DeviceCommunicator_GetInfo(
                        {.device_communicator = rank.device_communicator.get()})
                        .kernel_argument;
  });
}

void KernelRanks::OnEveryRank(const std::function<void(KernelRank&)>& step) {
  std::once_flag failed;
  std::exception_ptr failure;
  std::vector<std::jthread> threads;
  threads.reserve(ranks_.size());
  for (KernelRank& rank : ranks_) {
    threads.emplace_back([&] {
      try {
        step(rank);
      } catch (const std::exception&) {
        std::call_once(failed, [&] { failure = std::current_exception(); });
        client::Clique_Cancel({.clique = clique_.get()});
      }
    });
  }
  threads.clear();
  if (failure) std::rethrow_exception(failure);
  client::Clique_CheckHealth({.clique = clique_.get()});
}

}  // namespace coterie::bench
