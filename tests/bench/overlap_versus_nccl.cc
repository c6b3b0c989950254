// Compares the `peer` backend with NCCL while matrix products compete for the
// GPU, as they do in training. A time runs until both the products and an
// all-reduce have ended. It prints a JSON line for each library and size.
#include <cublas_v2.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/support/json_line.h"
#include "clients/cli/support/median.h"
#include "tests/bench/gpu_ranks.h"

namespace coterie::bench {
namespace {

constexpr int kBatches = 15;
constexpr uint64_t kSizes[] = {16 << 20, 64 << 20, 256 << 20};

// Products of square bf16 matrices, on a stream of their own.
class MatrixProducts {
 public:
  explicit MatrixProducts(int device_ordinal)
      : device_(client::MakeCudaDevice(device_ordinal)),
        factor_(device_->Allocate(kBytes)),
        product_(device_->Allocate(kBytes)) {
    // Each element is about 0.01. Zeros would let the GPU run a faster clock.
    const std::vector<uint8_t> values(kBytes, 0x3C);
    device_->Upload(factor_.get(), values.data(), kBytes);
    cublasHandle_t handle = nullptr;
    ThrowIfError(cublasCreate(&handle));
    handle_.reset(handle);
    ThrowIfError(cublasSetStream(
        handle, static_cast<cudaStream_t>(device_->launch().cuda_stream)));
    // The first product loads a kernel, which waits for the whole GPU.
    Start();
    Await();
  }

  void Start() const {
    const float one = 1;
    const float zero = 0;
    for (int i = 0; i < kCount; ++i) {
      ThrowIfError(cublasGemmEx(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, kRows,
                                kRows, kRows, &one, factor_.get(), CUDA_R_16BF,
                                kRows, factor_.get(), CUDA_R_16BF, kRows, &zero,
                                product_.get(), CUDA_R_16BF, kRows,
                                CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    }
  }
  void Await() const { device_->Synchronize(); }

 private:
  // Together they take about 3 ms on an H100.
  static constexpr int kCount = 2;
  static constexpr int kRows = 8192;
  static constexpr size_t kBytes = size_t{2} * kRows * kRows;

  static void ThrowIfError(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) {
      throw std::runtime_error(
          absl::StrCat("cuBLAS failed: ", cublasGetStatusString(status)));
    }
  }

  std::unique_ptr<client::Device> device_;
  client::Device::Memory factor_;
  client::Device::Memory product_;
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> handle_ = {
      nullptr, cublasDestroy};
};

struct Side {
  const char* library;
  std::function<void()> call;
  client::Device::Graph graph;
  std::vector<double> times;
};

// The first rank on each GPU also runs that GPU's products.
void RunRank(const GpuRank& rank, const GpuSettings& settings, int num_devices,
             const client::Clique& clique) {
  const client::Communicator communicator =
      client::GetCommunicator(clique, rank.rank);
  const cli::Buffers buffers(rank.device, std::ranges::max(kSizes));
  const client::Device::Memory input =
      rank.device.Allocate(std::ranges::max(kSizes));
  rank.max_over_ranks(0);
  std::optional<MatrixProducts> products;
  if (rank.rank < num_devices) products.emplace(rank.rank);
  const auto time_beside_products = [&](const std::function<void()>& work) {
    rank.max_over_ranks(0);
    const auto start = std::chrono::steady_clock::now();
    if (products) products->Start();
    work();
    rank.device.Synchronize();
    if (products) products->Await();
    const std::chrono::duration<double, std::micro> time =
        std::chrono::steady_clock::now() - start;
    return rank.max_over_ranks(time.count());
  };

  for (const uint64_t size : kSizes) {
    cli::Workload workload(SumOf("bf16", size, settings.ranks), rank.rank,
                           rank.device, buffers);
    workload.Load(0);
    rank.device.Copy(input.get(), workload.input().data, size);
    std::vector<Side> sides = {
        {"coterie", [&] { workload.Enqueue(communicator.get()); }},
        {"nccl", [&] { rank.CallNccl(workload); }}};
    for (Side& side : sides) {
      // NCCL connects during a first call, so that one is made outside a graph.
      time_beside_products(side.call);
      side.graph = rank.device.Capture([&] {
        rank.device.Copy(workload.input().data, input.get(), size);
        side.call();
      });
      workload.Load(0);
      time_beside_products(side.graph);
      if (workload.CountWrong() != 0)
        throw std::runtime_error(absl::StrCat(side.library, " is wrong"));
    }
    for (int batch = 0; batch < kBatches; ++batch) {
      for (Side& side : sides)
        side.times.push_back(time_beside_products(side.graph));
    }
    if (rank.rank != 0) continue;
    for (const Side& side : sides) {
      cli::PrintJsonLine({{"op", "all_reduce_and_matmul"},
                          {"dtype", "bf16"},
                          {"ranks", settings.ranks},
                          {"blocks", settings.blocks},
                          {"bytes", size},
                          {"buffers", "ordinary"},
                          {"library", side.library},
                          {"time_us", cli::Median(side.times)},
                          {"detail", side.library}});
    }
  }
  rank.max_over_ranks(0);
  rank.nccl.Leave(rank.nccl_communicator);
}

int Run(const GpuSettings& settings) {
  const client::Client client =
      client::MakeClient({{"backend", "peer"},
                          {"timeout", "20s"},
                          {"max_blocks", std::to_string(settings.blocks)}});
  const int num_devices =
      client::Client_GetInfo({.client = client.get()}).num_devices;
  const DirectNccl nccl(settings.nccl, settings.ranks, num_devices);
  const client::Clique clique = client::MakeClique(client, settings.ranks);
  RunGpuRanks(nccl, settings.ranks, num_devices, [&](const GpuRank& rank) {
    RunRank(rank, settings, num_devices, clique);
  });
  return cli::kExitSuccess;
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) {
  return coterie::bench::RunGpuBenchmark(
      argc, argv, "overlap_versus_nccl",
      "Compare with NCCL while matrix products share the GPU",
      coterie::bench::Run);
}
