// Runs the first call, the warm-up and the timed calls of a case on one rank.
#include "clients/cli/bench/rank.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace coterie::cli {

BenchRank::BenchRank(const BenchConfig& config, const client::Client& client,
                     const client::Clique& clique, int rank,
                     size_t buffer_bytes, std::barrier<>& local_ranks)
    : config_(config),
      clique_(clique),
      local_ranks_(local_ranks),
      communicator_(client::GetCommunicator(clique, rank)),
      info_(client::GetInfo(communicator_)),
      device_(client::MakeDevice(
          client::Client_GetInfo({.client = client.get()}).backend,
          info_.device_ordinal)),
      // An empty range cannot be registered.
      buffer_bytes_(std::max<size_t>(buffer_bytes, 1)),
      buffers_(config.symmetric
                   ? Buffers(client, info_.device_ordinal, buffer_bytes_)
                   : Buffers(*device_, buffer_bytes_)),
      samples_(*device_, sizeof(Sample) * info_.num_ranks),
      spare_input_(config.rewrites_inputs ? device_->Allocate(buffer_bytes_)
                                          : nullptr) {}

void BenchRank::RegisterBuffers() {
  for (std::byte* data : {buffers_.send.get(), buffers_.recv.get()}) {
    registrations_.push_back(
        client::MakeSymmetricMemory(communicator_, {data, buffer_bytes_}));
  }
  if (!HasPuts(config_)) return;
  signals_.reset(client::Signals_Create(
                     {.communicator = communicator_.get(), .num_signals = 1})
                     .signals);
  buffers_.recv_memory = registrations_.back().get();
  buffers_.signals = signals_.get();
}

Measurement BenchRank::Measure(const Case& spec) {
  Workload workload(spec, rank(), *device_, buffers_);
  // The first call is never captured: NCCL connects during its first call,
  // which stream capture forbids.
  uint64_t wrong = RunBatch(workload, 1, /*graph=*/false).wrong;
  const char* algorithm = client::GetInfo(communicator_).last_algorithm;

  const int iterations = Iterations(config_, spec);
  wrong = std::max(wrong,
                   RunBatch(workload, config_.warmup, /*graph=*/false).wrong);
  const Sample timed = RunBatch(workload, iterations, config_.graph);
  wrong = std::max(wrong, timed.wrong);
  if (spec.in_place) {
    wrong = std::max(wrong, RunBatch(workload, 1, config_.graph).wrong);
  }

  const Sample all = Combine({timed.nanoseconds, wrong});
  return {.iterations = iterations,
          .time_us = static_cast<double>(all.nanoseconds) / (1e3 * iterations),
          .wrong = all.wrong,
          .algorithm = algorithm};
}

BenchRank::Sample BenchRank::RunBatch(Workload& workload, int calls,
                                      bool graph) {
  if (calls == 0) return {};
  const Coterie_Buffer& input = workload.input();
  std::function<void()> batch = [&] {
    for (int i = 0; i < calls; ++i) {
      if (spare_input_)
        device_->Copy(input.data, spare_input_.get(), input.size);
      workload.Enqueue(communicator_.get());
    }
  };
  if (graph) {
    // Instantiating a graph may allocate, which can wait for the whole GPU. So
    // no kernel of this process's ranks may be spinning.
    local_ranks_.arrive_and_wait();
    batch = device_->Capture(batch);
    local_ranks_.arrive_and_wait();
  }
  workload.Load(round_++);
  if (spare_input_) device_->Copy(spare_input_.get(), input.data, input.size);

  // Ranks that slept in the first barrier wake late. The second barrier makes
  // all ranks start together.
  Barrier();
  Barrier();
  const auto start = std::chrono::steady_clock::now();
  batch();
  Finish();
  const std::chrono::nanoseconds time =
      std::chrono::steady_clock::now() - start;

  if (graph) {
    // Destroying a graph may free memory, which can wait for the whole GPU too.
    local_ranks_.arrive_and_wait();
    batch = nullptr;
    local_ranks_.arrive_and_wait();
  }
  // In place, a second call starts from the first one's output, and the results
  // soon stop being exact.
  const bool predictable = calls == 1 || !workload.spec().in_place;
  return {.nanoseconds = static_cast<uint64_t>(time.count()),
          .wrong = predictable ? workload.CountWrong() : 0};
}

// Uses an all-gather, because every backend has one and it works across
// machines.
BenchRank::Sample BenchRank::Combine(const Sample& own) {
  std::vector<Sample> samples(info_.num_ranks);
  const size_t size = sizeof(Sample) * samples.size();
  device_->Upload(samples_.send.get(), &own, sizeof own);
  client::AllGather(communicator_, {samples_.send.get(), sizeof own},
                    {samples_.recv.get(), size}, device_->launch());
  Finish();
  device_->Download(samples.data(), samples_.recv.get(), size);
  // A faulty all-gather must not hide the wrong elements that this rank
  // counted.
  samples[rank()] = own;

  Sample all;
  for (const Sample& sample : samples) {
    all.nanoseconds = std::max(all.nanoseconds, sample.nanoseconds);
    all.wrong += sample.wrong;
  }
  return all;
}

void BenchRank::Finish() {
  device_->Synchronize();
  client::CheckHealth(clique_);
}

}  // namespace coterie::cli
