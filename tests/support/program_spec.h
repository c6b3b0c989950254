#ifndef COTERIE_TESTS_SUPPORT_PROGRAM_SPEC_H_
#define COTERIE_TESTS_SUPPORT_PROGRAM_SPEC_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "coterie/coterie.hpp"

namespace coterie::test {

struct GroupingSpec {
  std::vector<std::vector<uint32_t>> lists;
  bool has_channel = false;
  std::optional<bool> use_global_device_ids;
};

struct NormSpec {
  Coterie_Slice weight;
  Coterie_Slice normed;
  std::optional<Coterie_Slice> residual;
  std::optional<Coterie_Slice> output_scale;
  uint64_t hidden_size = 1;
  float eps = 0;
  float weight_bias = 0;
};

struct Step {
  Coterie_ThunkKind kind;
  std::vector<Coterie_Operand> operands;
  int32_t grouping = 0;
  Coterie_Reduction reduction = COTERIE_REDUCTION_SUM;
  int32_t root = 0;
  std::vector<int32_t> sources;
  std::vector<int32_t> targets;
  bool is_asynchronous = false;
  bool use_symmetric_buffer = false;
  bool p2p_memcpy_enabled = false;
  uint64_t async_id = 0;  // Of a done: how many starts came before its own.
  std::vector<Coterie_Slice> parameters;
  Coterie_Slice result = {};
  std::string name;
  std::vector<Coterie_BufferUse> uses;
  std::optional<NormSpec> norm;
};

// A program as plain data. Step i gets the id 100 + i and the annotation "step
// i".
struct ProgramSpec {
  // With the groupings, but no step. Gives the numbers that they got.
  client::ProgramBuilder Begin(std::vector<int32_t>* numbers = nullptr) const;
  client::Program Build() const;

  uint32_t num_replicas = 1;
  uint32_t num_partitions = 1;
  std::vector<int64_t> devices;
  std::vector<uint64_t> sizes;
  std::vector<GroupingSpec> groupings = {{}};
  std::vector<Step> steps;
};

void AddStep(const client::ProgramBuilder& builder, const Step& step,
             size_t index);

// `count` elements of s32.
inline Coterie_Slice Words(uint32_t allocation, uint64_t first, uint64_t count,
                           Coterie_MemorySpace space = COTERIE_MEMORY_DEFAULT) {
  return {allocation, space, 4 * first, 4 * count};
}

// A collective of one s32 operand, whose block is the smaller slice.
inline Step Collective(Coterie_ThunkKind kind, Coterie_Slice source,
                       Coterie_Slice destination) {
  return {kind,
          {{source, destination, std::min(source.size, destination.size) / 4,
            COTERIE_TYPE_S32}}};
}

inline Step Start(Step step) {
  step.is_asynchronous = true;
  return step;
}

inline Step Done(uint64_t async_id) {
  return {.kind = COTERIE_THUNK_DONE, .async_id = async_id};
}

inline Step CallOf(std::string name, std::vector<Coterie_BufferUse> uses = {}) {
  return {.kind = COTERIE_THUNK_CALL,
          .name = std::move(name),
          .uses = std::move(uses)};
}

// The grouping that a metadata thunk takes: one group of all devices.
inline GroupingSpec Everyone() {
  return {.has_channel = true, .use_global_device_ids = false};
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_PROGRAM_SPEC_H_
