// One rank's host code: the four steps that give the kernel its arguments.
#include "clients/examples/custom_kernel/rank.h"

#include <cstdio>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "clients/common/device.h"
#include "clients/examples/custom_kernel/all_reduce.h"

#ifdef COTERIE_WITH_CUDA
#include "clients/common/cuda_kernel.h"
extern "C" const unsigned char coterie_all_reduce_fatbin[];
#endif

namespace coterie::example {
namespace {

constexpr int kCount = 100'000;
constexpr size_t kBytes = kCount * sizeof(float);
static_assert(kBytes % sizeof(Floats) == 0);
constexpr int kRounds = 3;

// A newer plugin may pack more than this program's headers know of.
template <typename Layout>
Layout Unpack(const Coterie_KernelArgument& packed) {
  if (packed.abi != COTERIE_KERNEL_ABI_COTERIE ||
      packed.version < COTERIE_KERNEL_ABI_VERSION) {
    throw std::runtime_error("the plugin's arguments do not suit this kernel");
  }
  Layout layout;
  std::memcpy(&layout, packed.data, sizeof layout);
  return layout;
}

// Gives a function that launches the kernel.
std::function<void(const Arguments&)> LoadKernel(
    [[maybe_unused]] client::Device& device) {
#ifdef COTERIE_WITH_CUDA
  if (device.launch().cuda_stream != nullptr) {
    const client::CudaKernel kernel(device, coterie_all_reduce_fatbin,
                                    "all_reduce");
    return [kernel](const Arguments& args) {
      kernel.Launch(kBlocks, kThreadsPerBlock, {&args});
    };
  }
#endif
  return [](const Arguments& args) {
    for (int block = 0; block < kBlocks; ++block) AllReduce(args, block);
  };
}

// Whole numbers, whose sum is exact in any order.
float Input(int rank, int round, int i) {
  return (rank + 1) * (i % 997 + round);
}
float Residual(int rank, int i) { return rank - i; }

std::vector<float> Tabulate(const std::function<float(int)>& element) {
  std::vector<float> values(kCount);
  for (int i = 0; i < kCount; ++i) values[i] = element(i);
  return values;
}

void Check(const std::vector<float>& output, int rank, int num_ranks,
           int round) {
  for (int i = 0; i < kCount; ++i) {
    float expected = Residual(rank, i);
    for (int peer = 0; peer < num_ranks; ++peer)
      expected += Input(peer, round, i);
    if (output[i] == expected) continue;
    throw std::runtime_error("element " + std::to_string(i) + " is " +
                             std::to_string(output[i]) + ", not " +
                             std::to_string(expected));
  }
}

}  // namespace

void RunRank(const client::Client& client, const client::Clique& clique,
             int rank) {
  const client::Communicator owner = client::GetCommunicator(clique, rank);
  Coterie_Communicator* const communicator = owner.get();
  const auto self = client::GetInfo(owner);
  const char* backend =
      client::Client_GetInfo({.client = client.get()}).backend;

  // Loading a kernel may wait for the whole GPU. It comes before the collective
  // calls below, so no other rank's kernel is spinning yet.
  const auto device = client::MakeDevice(backend, self.device_ordinal);
  const auto launch = LoadKernel(*device);
  const auto input =
      client::MakeAllocation(client, kBytes, self.device_ordinal);
  const auto output =
      client::MakeAllocation(client, kBytes, self.device_ordinal);
  const auto residual =
      client::MakeAllocation(client, kBytes, self.device_ordinal);

  // 1. Kernel metadata: a table, on the device, of each rank's residual.
  const client::KernelMetadata metadata(
      client::KernelMetadata_Create({.communicator = communicator,
                                     .parameters = &residual.range,
                                     .num_parameters = 1})
          .metadata);
  const auto table = client::MakeAllocation(
      client,
      client::KernelMetadata_GetInfo({.metadata = metadata.get()}).block_size,
      self.device_ordinal);
  client::KernelMetadata_CopyToDevice({.metadata = metadata.get(),
                                       .block = table.range,
                                       .launch = device->launch()});

  // 2. Symmetric memory: every rank can write every output.
  const client::SymmetricMemory window =
      client::MakeSymmetricMemory(owner, output.range);
  const auto window_info =
      client::SymmetricMemory_GetInfo({.symmetric_memory = window.get()});

  // 3. A multimem: one load sums the inputs, with NVLS where available.
  const client::Multimem multimem(
      client::Multimem_Create({.communicator = communicator,
                               .range = input.range,
                               .need = COTERIE_MULTIMEM_NEED_ANY})
          .multimem);
  const auto multimem_info =
      client::Multimem_GetInfo({.multimem = multimem.get()});

  // 4. A device communicator: the barriers.
  const Coterie_DeviceRequirements requirements = {
      .struct_size = Coterie_DeviceRequirements_STRUCT_SIZE,
      .lsa_barrier_count = kBlocks};
  const client::DeviceCommunicator barriers(
      client::DeviceCommunicator_Create(
          {.communicator = communicator, .requirements = &requirements})
          .device_communicator);
  const auto barriers_info = client::DeviceCommunicator_GetInfo(
      {.device_communicator = barriers.get()});

  const Arguments args = {
      .communicator =
          Unpack<Coterie_KernelCommunicator>(barriers_info.kernel_argument),
      .input = Unpack<Coterie_KernelWindow>(multimem_info.kernel_argument),
      .output = Unpack<Coterie_KernelWindow>(window_info.kernel_argument),
      .metadata = table.data<Coterie_KernelMetadataHeader>()};

  // From here on, ranks wait for each other only inside the kernel.
  std::vector<float> values =
      Tabulate([&](int i) { return Residual(rank, i); });
  device->Upload(residual.range.data, values.data(), kBytes);
  for (int round = 0; round < kRounds; ++round) {
    values = Tabulate([&](int i) { return Input(rank, round, i); });
    device->Upload(input.range.data, values.data(), kBytes);
    launch(args);
    device->Synchronize();
    client::CheckHealth(clique);
    device->Download(values.data(), output.range.data, kBytes);
    Check(values, rank, self.num_ranks, round);
  }
  std::printf(
      "rank %d of %d on %s, %s multimem: %d rounds of %d floats are right\n",
      rank, self.num_ranks, backend,
      multimem_info.kind == COTERIE_MULTIMEM_KIND_HARDWARE ? "hardware"
                                                           : "software",
      kRounds, kCount);
}

}  // namespace coterie::example
