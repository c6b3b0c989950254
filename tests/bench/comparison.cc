#include "tests/bench/comparison.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "clients/cli/support/json_line.h"
#include "clients/cli/support/median.h"

namespace coterie::bench {
namespace {

constexpr int kBatches = 9;
constexpr int kRounds = 2;

using Work = std::function<void()>;

struct Side {
  std::string library;  // Empty for the rewriting alone.
  Work batch;
  std::string detail;
  std::vector<double> times;
};

// Ranks may share a GPU, where allocating, freeing and loading a kernel can
// wait for a peer's kernel that is waiting for this rank. So every step that
// makes calls begins and ends with a barrier, and the rest happens in between.
class ComparisonRunner {
 public:
  ComparisonRunner(const Comparison& comparison, const Settings& settings)
      : comparison_(comparison),
        settings_(settings),
        device_(comparison.device),
        info_(client::Communicator_GetInfo(
            {.communicator = comparison.communicator})),
        // A block has at least one element.
        capacity_(std::max<size_t>(std::ranges::max(settings.sizes), 4096)) {
    for (auto& input : inputs_) input = device_.Allocate(capacity_);
    if (settings.ordinary) ordinary_.emplace(device_, capacity_);
    if (settings.symmetric)
      symmetric_.emplace(comparison.client, info_.device_ordinal, capacity_);
    comparison.max_over_ranks(0);
    if (!symmetric_) return;
    for (std::byte* data : {symmetric_->send.get(), symmetric_->recv.get()}) {
      registrations_.emplace_back(client::SymmetricMemory_Create(
                                      {.communicator = comparison.communicator,
                                       .range = {data, capacity_}})
                                      .symmetric_memory);
      if (!settings.alone && comparison.baseline.register_memory)
        comparison.baseline.register_memory(data, capacity_);
    }
  }

  void Run(const cli::Operation& operation, const cli::ElementType& type) {
    cli::Case shape = {operation, type, std::nullopt, info_.num_ranks,
                       operation.id == cli::Operation::kBroadcast &&
                           comparison_.baseline.broadcasts_in_place};
    if (operation.reduces)
      shape.reduction = cli::ParseChoice("sum", cli::kReductions);
    std::optional<uint64_t> previous_count;
    for (const uint64_t size : settings_.sizes) {
      const cli::Case spec = shape.WithBytes(size);
      if (spec.count == std::exchange(previous_count, spec.count)) continue;
      if (ordinary_) RunCase(spec, *ordinary_, /*is_symmetric=*/false);
      if (symmetric_) RunCase(spec, *symmetric_, /*is_symmetric=*/true);
    }
  }

 private:
  void RunCase(const cli::Case& spec, const cli::Buffers& buffers,
               bool is_symmetric) {
    cli::Workload workload(spec, info_.rank, device_, buffers);
    for (int round = 0; round < kRounds; ++round) {
      workload.Load(round);
      device_.Copy(inputs_[round].get(), workload.input().data,
                   workload.input().size);
    }
    std::vector<Side> sides = {{"", Batch(workload, [] {})}};
    sides.push_back(Prepare("coterie", workload, [&] {
      workload.Enqueue(comparison_.communicator);
    }));
    sides.back().detail =
        client::Communicator_GetInfo({.communicator = comparison_.communicator})
            .last_algorithm;
    if (!settings_.alone) {
      sides.push_back(Prepare(comparison_.baseline.library, workload,
                              [&] { comparison_.baseline.call(workload); }));
      sides.back().detail = comparison_.baseline.version;
    }
    for (int i = 0; i < kBatches; ++i) {
      for (Side& side : sides)
        side.times.push_back(Microseconds(side.batch) / CallsPerBatch(spec));
    }
    if (info_.rank != 0) return;
    const double rewrite_us = cli::Median(sides[0].times);
    for (const Side& side : sides) {
      if (side.library.empty()) continue;
      cli::PrintJsonLine({{"op", spec.operation.name.canonical},
                          {"dtype", spec.type.name.canonical},
                          {"ranks", spec.num_ranks},
                          {"blocks", comparison_.blocks},
                          {"bytes", spec.bytes()},
                          {"buffers", is_symmetric ? "symmetric" : "ordinary"},
                          {"library", side.library},
                          {"time_us", cli::Median(side.times) - rewrite_us},
                          {"rewrite_us", rewrite_us},
                          {"detail", side.detail}});
    }
  }

  // A multiple of kRounds, so that a batch ends on the inputs of the last.
  int CallsPerBatch(const cli::Case& spec) const {
    return kRounds * static_cast<int>(std::clamp<uint64_t>(
                         comparison_.bytes_per_batch /
                             std::max<uint64_t>(spec.bytes(), 1) / kRounds,
                         1, comparison_.max_calls_per_batch / kRounds));
  }

  Work Batch(const cli::Workload& workload, const Work& call) {
    comparison_.max_over_ranks(0);
    return device_.Capture([this, call, input = workload.input(),
                            calls = CallsPerBatch(workload.spec())] {
      for (int i = 0; i < calls; ++i) {
        device_.Copy(input.data, inputs_[i % kRounds].get(), input.size);
        call();
      }
    });
  }

  // The check is also the warm-up.
  Side Prepare(const std::string& library, cli::Workload& workload,
               const Work& call) {
    // NCCL connects during a first call, so that one is made outside a graph.
    Microseconds(call);
    Side side = {library, Batch(workload, call)};
    workload.Load(kRounds - 1);
    Microseconds(side.batch);
    if (const uint64_t wrong = workload.CountWrong(); wrong != 0) {
      throw std::runtime_error(
          absl::StrCat(library, " got ", wrong, " elements wrong in ",
                       std::string(workload.spec().operation.name.canonical),
                       " of ", workload.spec().bytes(), " bytes"));
    }
    return side;
  }

  double Microseconds(const Work& work) {
    comparison_.max_over_ranks(0);
    const auto start = std::chrono::steady_clock::now();
    work();
    device_.Synchronize();
    const std::chrono::duration<double, std::micro> time =
        std::chrono::steady_clock::now() - start;
    client::Clique_CheckHealth({.clique = comparison_.clique.get()});
    return comparison_.max_over_ranks(time.count());
  }

  const Comparison& comparison_;
  const Settings& settings_;
  client::Device& device_;
  const Coterie_Communicator_GetInfo_Args info_;
  const size_t capacity_;
  std::array<client::Device::Memory, kRounds> inputs_;
  std::optional<cli::Buffers> ordinary_;
  std::optional<cli::Buffers> symmetric_;
  std::vector<client::SymmetricMemory> registrations_;
};

struct BufferChoice {
  cli::Name name;
  bool is_symmetric;
};
constexpr auto kBufferChoices =
    std::to_array<BufferChoice>({{{"ordinary"}, false}, {{"symmetric"}, true}});

}  // namespace

std::vector<cli::Flag> SettingsFlags(Settings& settings) {
  using Text = std::string_view;
  return {{"--op", "LIST",
           "Any of " + cli::ListNames(cli::kOperations) + " [all_reduce]",
           [&](Text text) {
             settings.operations = cli::ParseChoices(text, cli::kOperations);
           }},
          {"--dtype", "LIST", "Such as f32,bf16 [f32]",
           [&](Text text) {
             settings.types = cli::ParseChoices(text, cli::kElementTypes);
           }},
          {"--sizes", "LIST", "Such as 1K,64K,1M",
           [&](Text text) {
             settings.sizes.clear();
             for (const std::string& item : cli::ParseList(text))
               settings.sizes.push_back(cli::ParseBytes(item));
           }},
          {"--buffers", "LIST", "ordinary, symmetric or all [all]",
           [&](Text text) {
             settings.ordinary = settings.symmetric = false;
             for (const BufferChoice& choice :
                  cli::ParseChoices(text, kBufferChoices))
               (choice.is_symmetric ? settings.symmetric : settings.ordinary) =
                   true;
           }},
          cli::Switch("--alone", "Time only Coterie", settings.alone),
          cli::AnyOptionFlag(settings.options)};
}

void Compare(const Comparison& comparison, const Settings& settings) {
  ComparisonRunner runner(comparison, settings);
  for (const cli::Operation& operation : settings.operations) {
    for (const cli::ElementType& type : settings.types)
      runner.Run(operation, type);
  }
  comparison.max_over_ranks(0);
  if (comparison.finish) comparison.finish();
}

}  // namespace coterie::bench
