// Times a step of tensor-parallel decoding in bf16, under graph replay: a
// producer kernel, an all-reduce, a residual addition and an RMSNorm. Coterie's
// fused call runs beside NCCL with windows followed by a separate kernel, which
// may use the whole GPU. It prints a JSON line for each side and shape.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/support/environment.h"
#include "clients/cli/support/json_line.h"
#include "clients/cli/support/median.h"
#include "clients/cli/support/values.h"
#include "clients/common/cuda_kernel.h"
#include "tests/bench/gpu_ranks.h"

extern "C" const unsigned char coterie_decode_step_fatbin[];

namespace coterie::bench {
namespace {

constexpr int kHiddenSizes[] = {4096, 8192};
constexpr int kBatches = 9;
constexpr float kEps = 1e-5F;

struct NormSettings {
  GpuSettings gpu;
  std::vector<int> tokens = {1, 2, 4, 8, 16, 64, 256, 1024, 2048};
  std::vector<std::string> algorithms = {"auto"};
  bool launches_early = false;
};

struct Shape {
  size_t count() const { return static_cast<size_t>(tokens) * hidden; }
  size_t bytes() const { return count() * sizeof(uint16_t); }

  int tokens;
  int hidden;
};

float FromBf16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

// Small integers, whose sums are exact in bf16. `which` tells the buffers
// apart: a rank's number for its input, or one of the two below.
constexpr int kResidual = 16;
constexpr int kWeight = 17;
int ValueAt(int which, size_t index) {
  return static_cast<int>((index * 7 + which * 5) % 251 % 15) - 7;
}

// One rank's buffers and kernels. The all-reduce's input and output lie in one
// window of NCCL's, which is also symmetric memory of each clique.
class DecodeStep {
 public:
  DecodeStep(const GpuRank& rank, const NormSettings& settings,
             const client::Client& client, int device_ordinal)
      : rank_(rank),
        settings_(settings),
        capacity_(Shape{std::ranges::max(settings.tokens),
                        std::ranges::max(kHiddenSizes)}
                      .bytes()),
        produce_(rank.device, coterie_decode_step_fatbin, "Produce"),
        normalize_(rank.device, coterie_decode_step_fatbin, "AddAndNormalize") {
    const auto allocated =
        client::Allocation_Create({.client = client.get(),
                                   .size = 2 * capacity_,
                                   .device_ordinal = device_ordinal});
    allocation_.reset(allocated.allocation);
    window_ = {allocated.data, 2 * capacity_};
    Fill(source_.get(), rank.rank);
    Fill(residual_.get(), kResidual);
    Fill(weight_.get(), kWeight);
  }

  Coterie_Buffer window() const { return window_; }
  void* send() const { return window_.data; }
  void* sums() const { return static_cast<char*>(window_.data) + capacity_; }
  void* ordinary_send() const { return ordinary_.get(); }

  void Produce(const Shape& shape, void* to) const {
    constexpr int kThreads = 256;
    const void* from = source_.get();
    produce_.Launch(static_cast<int>(shape.count() / 8 / kThreads), kThreads,
                    {&to, &from}, settings_.launches_early);
  }

  void Normalize(const Shape& shape) const {
    const void* pointers[] = {sums(), residual_.get(), weight_.get(),
                              normed_.get(), residual_out_.get()};
    normalize_.Launch(shape.tokens, shape.hidden / 16,
                      {&pointers[0], &pointers[1], &pointers[2], &pointers[3],
                       &pointers[4], &kEps},
                      settings_.launches_early);
  }

  void CallFused(const Shape& shape, Coterie_Communicator* communicator,
                 const void* input) const {
    client::Communicator_AllReduceRmsNorm(
        {.communicator = communicator,
         .send = {input, capacity_},
         .residual = {residual_.get(), capacity_},
         .weight = {weight_.get(), capacity_},
         .normed = {normed_.get(), capacity_},
         .residual_out = {residual_out_.get(), capacity_},
         .num_tokens = static_cast<uint64_t>(shape.tokens),
         .hidden_size = static_cast<uint64_t>(shape.hidden),
         .element_type = COTERIE_TYPE_BF16,
         .eps = kEps,
         .launch = rank_.device.launch()});
  }

  void SpoilOutputs(const Shape& shape) const {
    rank_.device.Copy(normed_.get(), source_.get(), shape.bytes());
    rank_.device.Copy(residual_out_.get(), source_.get(), shape.bytes());
  }

  // Checks the first, a middle and the last row.
  bool AreOutputsRight(const Shape& shape) const {
    const size_t hidden = shape.hidden;
    for (const size_t row : {0, shape.tokens / 2, shape.tokens - 1}) {
      const std::vector<uint16_t> normed = RowOf(normed_, row, hidden);
      const std::vector<uint16_t> added = RowOf(residual_out_, row, hidden);
      double squares = 0;
      for (size_t i = 0; i < hidden; ++i) {
        int sum = ValueAt(kResidual, row * hidden + i);
        for (int rank = 0; rank < settings_.gpu.ranks; ++rank)
          sum += ValueAt(rank, row * hidden + i);
        if (FromBf16(added[i]) != static_cast<float>(sum)) return false;
        squares += sum * sum;
      }
      const double rms = std::sqrt(squares / shape.hidden + kEps);
      for (size_t i = 0; i < hidden; ++i) {
        const double exact = FromBf16(added[i]) / rms * ValueAt(kWeight, i);
        if (!(std::abs(FromBf16(normed[i]) - exact) <= std::abs(exact) / 128))
          return false;
      }
    }
    return true;
  }

 private:
  void Fill(std::byte* buffer, int which) const {
    std::vector<uint16_t> values(capacity_ / sizeof(uint16_t));
    constexpr size_t kPeriod = 251;
    for (size_t i = 0; i < kPeriod; ++i) {
      values[i] =
          std::bit_cast<uint32_t>(static_cast<float>(ValueAt(which, i))) >> 16;
    }
    for (size_t at = kPeriod; at < values.size(); at *= 2) {
      std::copy_n(values.data(), std::min(at, values.size() - at), &values[at]);
    }
    rank_.device.Upload(buffer, values.data(), capacity_);
  }

  std::vector<uint16_t> RowOf(const client::Device::Memory& rows, size_t row,
                              size_t hidden) const {
    std::vector<uint16_t> values(hidden);
    const size_t size = hidden * sizeof(uint16_t);
    rank_.device.Download(values.data(), rows.get() + row * size, size);
    return values;
  }

  const GpuRank& rank_;
  const NormSettings& settings_;
  const size_t capacity_;  // Of each buffer, in bytes.
  const client::CudaKernel produce_;
  const client::CudaKernel normalize_;
  const client::Device::Memory source_ = rank_.device.Allocate(capacity_);
  const client::Device::Memory ordinary_ = rank_.device.Allocate(capacity_);
  const client::Device::Memory residual_ = rank_.device.Allocate(capacity_);
  const client::Device::Memory weight_ = rank_.device.Allocate(capacity_);
  const client::Device::Memory normed_ = rank_.device.Allocate(capacity_);
  const client::Device::Memory residual_out_ = rank_.device.Allocate(capacity_);
  client::Allocation allocation_;
  Coterie_Buffer window_ = {};
};

struct NormSide {
  const char* library;
  const char* buffers;
  // Enqueues one step, and returns what ran it.
  std::function<std::string(const Shape&)> step;
  bool has_outputs = true;
};

void TimeShape(const GpuRank& rank, const NormSettings& settings,
               const DecodeStep& step, const std::vector<NormSide>& sides,
               const Shape& shape) {
  const int num_steps = shape.tokens <= 64 ? 200 : 20;
  const auto microseconds = [&](const std::function<void()>& work) {
    rank.max_over_ranks(0);
    const auto start = std::chrono::steady_clock::now();
    work();
    rank.device.Synchronize();
    const std::chrono::duration<double, std::micro> time =
        std::chrono::steady_clock::now() - start;
    return rank.max_over_ranks(time.count());
  };
  std::vector<client::Device::Graph> graphs;
  std::vector<std::string> details;
  for (const NormSide& side : sides) {
    // NCCL connects during a first call, so that one is made outside a graph.
    microseconds([&] { details.push_back(side.step(shape)); });
    graphs.push_back(rank.device.Capture([&] {
      for (int i = 0; i < num_steps; ++i) side.step(shape);
    }));
    step.SpoilOutputs(shape);
    microseconds(graphs.back());
    if (side.has_outputs && !step.AreOutputsRight(shape))
      throw std::runtime_error(absl::StrCat(details.back(), " is wrong"));
    rank.max_over_ranks(0);
  }
  std::vector<std::vector<double>> times(sides.size());
  for (int batch = 0; batch < kBatches; ++batch) {
    for (size_t i = 0; i < sides.size(); ++i)
      times[i].push_back(microseconds(graphs[i]) / num_steps);
  }
  for (size_t i = 0; rank.rank == 0 && i < sides.size(); ++i) {
    cli::PrintJsonLine({{"op", "all_reduce_rms_norm"},
                        {"dtype", "bf16"},
                        {"ranks", settings.gpu.ranks},
                        {"blocks", settings.gpu.blocks},
                        {"tokens", shape.tokens},
                        {"hidden", shape.hidden},
                        {"buffers", sides[i].buffers},
                        {"library", sides[i].library},
                        {"time_us", cli::Median(times[i])},
                        {"detail", details[i]}});
  }
}

void RunNormRank(const GpuRank& rank, const NormSettings& settings,
                 const client::Client& client, int num_devices,
                 const std::vector<client::Clique>& cliques) {
  const DecodeStep step(rank, settings, client, rank.rank % num_devices);
  rank.max_over_ranks(0);
  rank.nccl.RegisterWindow(rank.nccl_communicator, step.window().data,
                           step.window().size);
  std::vector<NormSide> sides = {{"producer", "symmetric",
                                  [&](const Shape& shape) {
                                    step.Produce(shape, step.send());
                                    return "the producer alone";
                                  },
                                  /*has_outputs=*/false},
                                 {"nccl", "symmetric", [&](const Shape& shape) {
                                    step.Produce(shape, step.send());
                                    rank.nccl.SumBf16(
                                        step.send(), step.sums(), shape.count(),
                                        rank.nccl_communicator,
                                        rank.device.launch().cuda_stream);
                                    step.Normalize(shape);
                                    return rank.nccl.Version();
                                  }}};
  std::vector<client::Communicator> communicators;
  std::vector<client::SymmetricMemory> registrations;
  for (const client::Clique& clique : cliques) {
    Coterie_Communicator* communicator =
        communicators.emplace_back(client::GetCommunicator(clique, rank.rank))
            .get();
    registrations.emplace_back(
        client::SymmetricMemory_Create(
            {.communicator = communicator, .range = step.window()})
            .symmetric_memory);
    for (void* input : {step.send(), step.ordinary_send()}) {
      sides.push_back(
          {"coterie", input == step.send() ? "symmetric" : "ordinary",
           [&step, communicator, input](const Shape& shape) {
             step.Produce(shape, input);
             step.CallFused(shape, communicator, input);
             return client::Communicator_GetInfo({.communicator = communicator})
                 .last_algorithm;
           }});
    }
  }
  for (const int hidden : kHiddenSizes) {
    for (const int tokens : settings.tokens)
      TimeShape(rank, settings, step, sides, {tokens, hidden});
  }
  rank.max_over_ranks(0);
  rank.nccl.Leave(rank.nccl_communicator);
  rank.max_over_ranks(0);
}

int RunNorms(const NormSettings& settings) {
  std::vector<client::Client> clients;
  std::vector<client::Clique> cliques;
  clients.reserve(settings.algorithms.size());
  for (const std::string& algorithm : settings.algorithms) {
    clients.push_back(client::MakeClient(
        {{"backend", "peer"},
         {"timeout", "20s"},
         {"algorithm", algorithm},
         {"max_blocks", std::to_string(settings.gpu.blocks)}}));
  }
  const int num_devices =
      client::Client_GetInfo({.client = clients[0].get()}).num_devices;
  const DirectNccl nccl(settings.gpu.nccl, settings.gpu.ranks, num_devices);
  cliques.reserve(clients.size());
  for (const client::Client& client : clients)
    cliques.push_back(client::MakeClique(client, settings.gpu.ranks));
  RunGpuRanks(nccl, settings.gpu.ranks, num_devices, [&](const GpuRank& rank) {
    RunNormRank(rank, settings, clients[0], num_devices, cliques);
  });
  return cli::kExitSuccess;
}

int NormMain(int argc, char** argv) {
  cli::PrepareEnvironment();
  NormSettings settings;
  std::vector<cli::Flag> flags = GpuFlags(settings.gpu);
  flags.push_back({"--tokens", "LIST", "The numbers of rows [1 to 2048]",
                   [&](std::string_view text) {
                     settings.tokens.clear();
                     for (const std::string& item : cli::ParseList(text))
                       settings.tokens.push_back(
                           cli::ParseInteger(item, 1, 16384));
                   }});
  flags.push_back({"--algorithms", "LIST", "Coterie's, side by side [auto]",
                   [&](std::string_view text) {
                     settings.algorithms = cli::ParseList(text);
                   }});
  flags.push_back(
      {"--dependent-launch", "BOOL",
       "Let the producer and the separate kernel start early [false]",
       [&](std::string_view text) {
         settings.launches_early = cli::ParseSwitch(text);
       }});
  return cli::RunCommandLine(
      argc, argv,
      {.name = "norm_versus_nccl",
       .description = "Compare the fused RMSNorm with NCCL and a third kernel",
       .flags = flags,
       .run = [&] { return RunNorms(settings); }});
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) { return coterie::bench::NormMain(argc, argv); }
