// Builds a program for 2 replicas of 2 partitions, saves it, loads it, and runs
// it twice. Given a path, it also writes the program there.
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <future>
#include <stdexcept>
#include <string>

#include "coterie/coterie.hpp"
#include "coterie/kernel_abi.h"

namespace {

namespace client = coterie::client;

constexpr int kNumDevices = 4;  // Device 2r + p is replica r, partition p.
constexpr int64_t kDevices[kNumDevices] = {0, 1, 2, 3};
constexpr size_t kCount = 256;

// One device's allocations, in the order of their numbers.
enum Allocation : uint32_t { kShard, kWeights, kGradient, kMetadata };
struct Memory {
  alignas(16) float shard[kCount];
  alignas(16) float weights[2 * kCount];
  alignas(16) float gradient[kCount];
  alignas(16) Coterie_KernelMetadataHeader metadata;
  void* gradient_addresses[kNumDevices];  // The rest of the metadata.
};
constexpr uint64_t kSizes[] = {
    sizeof(Memory::shard), sizeof(Memory::weights), sizeof(Memory::gradient),
    sizeof(Memory::metadata) + sizeof(Memory::gradient_addresses)};

Coterie_Slice Whole(Allocation allocation) {
  return {.allocation = allocation, .size = kSizes[allocation]};
}

// What a compiler does once, and keeps in its cache.
std::string Compile() {
  const client::ProgramBuilder owner =
      client::MakeProgramBuilder({std::begin(kSizes), std::end(kSizes)},
                                 /*num_replicas=*/2, /*num_partitions=*/2);
  Coterie_ProgramBuilder* builder = owner.get();
  const int64_t channel = 1;
  const bool no = false;
  const int32_t replicas =
      client::ProgramBuilder_AddGrouping({.builder = builder}).grouping;
  const int32_t partitions = client::ProgramBuilder_AddGrouping(
                                 {.builder = builder, .channel_id = &channel})
                                 .grouping;
  const int32_t everyone =
      client::ProgramBuilder_AddGrouping({.builder = builder,
                                          .channel_id = &channel,
                                          .use_global_device_ids = &no})
          .grouping;

  const Coterie_Operand shards = {Whole(kShard), Whole(kWeights), kCount,
                                  COTERIE_TYPE_F32};
  const uint64_t gathered =
      client::ProgramBuilder_AddCollective({.builder = builder,
                                            .thunk = {1, "gather weights"},
                                            .kind = COTERIE_THUNK_ALL_GATHER,
                                            .grouping = partitions,
                                            .operands = &shards,
                                            .num_operands = 1,
                                            .is_asynchronous = true})
          .async_id;
  // This thunk may read the gather's input, but must not touch the weights.
  const Coterie_BufferUse uses[] = {{Whole(kShard), false},
                                    {Whole(kGradient), true}};
  client::ProgramBuilder_AddCall({.builder = builder,
                                  .thunk = {2, "backward"},
                                  .name = "triple",
                                  .uses = uses,
                                  .num_uses = 2});
  client::ProgramBuilder_AddDone({.builder = builder,
                                  .thunk = {3, "await weights"},
                                  .async_id = gathered});

  const Coterie_Slice gradient = Whole(kGradient);
  client::ProgramBuilder_AddMetadata({.builder = builder,
                                      .thunk = {4, "find gradients"},
                                      .grouping = everyone,
                                      .parameters = &gradient,
                                      .num_parameters = 1,
                                      .result = Whole(kMetadata)});
  const Coterie_Operand in_place = {gradient, gradient, kCount,
                                    COTERIE_TYPE_F32};
  client::ProgramBuilder_AddCollective({.builder = builder,
                                        .thunk = {5, "sum gradients"},
                                        .kind = COTERIE_THUNK_ALL_REDUCE,
                                        .grouping = replicas,
                                        .operands = &in_place,
                                        .num_operands = 1});
  return client::SaveProgram(client::BuildProgram(owner));
}

Coterie_Error* Triple(Coterie_Callback_Args* args) {
  const auto* input = static_cast<const float*>(args->buffers[0].data);
  auto* output = static_cast<float*>(args->buffers[1].data);
  for (size_t i = 0; i < kCount; ++i) output[i] = 3 * input[i];
  return nullptr;
}

float InputOf(int run, int device, size_t i) {
  return static_cast<float>(10'000 * run + 1000 * device + i);
}

// Each run has memory of its own.
Memory memories[2][kNumDevices];

void RunTwice(const client::Client& client, const client::Program& program,
              int device) {
  const Coterie_Callback triple = {"triple", Triple};
  const client::Executor executor(
      client::Executor_Create({.client = client.get(),
                               .program = program.get(),
                               .device = device,
                               .local_devices = kDevices,
                               .num_local_devices = kNumDevices,
                               .callbacks = &triple,
                               .num_callbacks = 1})
          .executor);
  for (int run = 0; run < 2; ++run) {
    Memory& memory = memories[run][device];
    for (size_t i = 0; i < kCount; ++i)
      memory.shard[i] = InputOf(run, device, i);
    const Coterie_Buffer buffers[] = {{memory.shard, kSizes[kShard]},
                                      {memory.weights, kSizes[kWeights]},
                                      {memory.gradient, kSizes[kGradient]},
                                      {&memory.metadata, kSizes[kMetadata]}};
    // On "host" with no stream, the run has finished when the call returns.
    client::Executor_Run({.executor = executor.get(),
                          .buffers = buffers,
                          .num_buffers = std::size(buffers)});
  }
}

bool IsRight(int run, int device) {
  const Memory& memory = memories[run][device];
  const int partition = device % 2;
  bool is_right = std::cmp_equal(memory.metadata.rank, device);
  for (int peer = 0; peer < kNumDevices; ++peer)
    is_right &= memory.gradient_addresses[peer] == memories[run][peer].gradient;
  for (size_t i = 0; i < kCount; ++i) {
    is_right &=
        memory.weights[i] == InputOf(run, device - partition, i) &&
        memory.weights[kCount + i] == InputOf(run, device - partition + 1, i) &&
        memory.gradient[i] ==
            3 * (InputOf(run, partition, i) + InputOf(run, 2 + partition, i));
  }
  return is_right;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string saved = Compile();
  std::printf("saved a program of %zu bytes\n", saved.size());
  if (argc > 1 &&
      !(std::ofstream(argv[1], std::ios::binary) << saved << std::flush))
    throw std::runtime_error(std::string("cannot write ") + argv[1]);

  const client::Program program = client::LoadProgram(saved);
  const client::Client client =
      client::MakeClient({{"backend", "host"}, {"timeout", "30s"}});
  std::future<void> threads[kNumDevices];
  for (int device = 0; device < kNumDevices; ++device)
    threads[device] = std::async(
        std::launch::async, [&, device] { RunTwice(client, program, device); });
  for (std::future<void>& thread : threads) thread.get();

  for (int run = 0; run < 2; ++run) {
    for (int device = 0; device < kNumDevices; ++device) {
      if (!IsRight(run, device)) throw std::runtime_error("a result is wrong");
    }
    std::printf("run %d is right on all %d devices\n", run + 1, kNumDevices);
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
