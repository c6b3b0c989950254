// Builds a program of a callback and an all-reduce, saves it, and runs it.
#include <cstdint>
#include <cstdio>
#include <string>

#include "clients/examples/tutorial/steps.h"

namespace coterie::example {
namespace {

constexpr uint64_t kCount = 4;
constexpr uint64_t kBytes = kCount * sizeof(float);

// What a compiler does once, and keeps in its cache.
std::string Compile() {
  const auto builder = client::MakeProgramBuilder({kBytes}, kNumRanks);
  const Coterie_Slice values = {.allocation = 0, .size = kBytes};

  const Coterie_BufferUse use = {.slice = values, .is_written = true};
  client::ProgramBuilder_AddCall({.builder = builder.get(),
                                  .thunk = {1, "square the values"},
                                  .name = "square",
                                  .uses = &use,
                                  .num_uses = 1});

  // With no list of groups, all replicas form one group.
  const int32_t everyone =
      client::ProgramBuilder_AddGrouping({.builder = builder.get()}).grouping;
  const Coterie_Operand in_place = {values, values, kCount, COTERIE_TYPE_F32};
  client::ProgramBuilder_AddCollective({.builder = builder.get(),
                                        .thunk = {2, "sum the squares"},
                                        .kind = COTERIE_THUNK_ALL_REDUCE,
                                        .grouping = everyone,
                                        .operands = &in_place,
                                        .num_operands = 1});
  return client::SaveProgram(client::BuildProgram(builder));
}

Coterie_Error* Square(Coterie_Callback_Args* args) {
  auto* values = static_cast<float*>(args->buffers[0].data);
  for (uint64_t i = 0; i < kCount; ++i) values[i] *= values[i];
  return nullptr;
}

}  // namespace

void UseProgram(const client::Client& client, int rank) {
  const client::Program program = client::LoadProgram(Compile());
  const Coterie_Callback square = {"square", Square};
  const client::Executor executor(
      client::Executor_Create({.client = client.get(),
                               .program = program.get(),
                               .device = rank,
                               .callbacks = &square,
                               .num_callbacks = 1})
          .executor);

  alignas(16) float values[kCount] = {1, 2, 3, rank + 3.0f};
  const Coterie_Buffer buffer = {values, kBytes};
  client::Executor_Run(
      {.executor = executor.get(), .buffers = &buffer, .num_buffers = 1});
  std::printf("rank %d: %g %g %g %g\n", rank, values[0], values[1], values[2],
              values[3]);
}

}  // namespace coterie::example
