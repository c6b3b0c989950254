#include "tests/support/program_spec.h"

namespace coterie::test {

client::ProgramBuilder ProgramSpec::Begin(std::vector<int32_t>* numbers) const {
  client::ProgramBuilder builder(
      client::ProgramBuilder_Create(
          {.num_replicas = num_replicas,
           .num_partitions = num_partitions,
           .devices = devices.empty() ? nullptr : devices.data(),
           .allocation_sizes = sizes.data(),
           .num_allocations = sizes.size()})
          .builder);
  for (const GroupingSpec& each : groupings) {
    std::vector<uint32_t> ids;
    std::vector<size_t> group_sizes;
    for (const std::vector<uint32_t>& list : each.lists) {
      ids.insert(ids.end(), list.begin(), list.end());
      group_sizes.push_back(list.size());
    }
    const int64_t channel = 7;
    const auto added = client::ProgramBuilder_AddGrouping(
        {.builder = builder.get(),
         .ids = ids.data(),
         .group_sizes = group_sizes.data(),
         .num_groups = group_sizes.size(),
         .channel_id = each.has_channel ? &channel : nullptr,
         .use_global_device_ids = each.use_global_device_ids
                                      ? &*each.use_global_device_ids
                                      : nullptr});
    if (numbers != nullptr) numbers->push_back(added.grouping);
  }
  return builder;
}

client::Program ProgramSpec::Build() const {
  std::vector<int32_t> numbers;
  const client::ProgramBuilder builder = Begin(&numbers);
  for (size_t index = 0; index < steps.size(); ++index) {
    Step step = steps[index];
    if (step.grouping >= 0 && step.grouping < std::ssize(numbers))
      step.grouping = numbers[step.grouping];
    AddStep(builder, step, index);
  }
  return client::BuildProgram(builder);
}

void AddStep(const client::ProgramBuilder& builder, const Step& step,
             size_t index) {
  const std::string annotation = "step " + std::to_string(index);
  const Coterie_ThunkInfo thunk = {100 + static_cast<int64_t>(index),
                                   annotation.c_str()};
  if (step.kind == COTERIE_THUNK_DONE) {
    client::ProgramBuilder_AddDone(
        {.builder = builder.get(), .thunk = thunk, .async_id = step.async_id});
  } else if (step.kind == COTERIE_THUNK_METADATA) {
    client::ProgramBuilder_AddMetadata(
        {.builder = builder.get(),
         .thunk = thunk,
         .grouping = step.grouping,
         .parameters = step.parameters.data(),
         .num_parameters = step.parameters.size(),
         .result = step.result});
  } else if (step.kind == COTERIE_THUNK_CALL) {
    client::ProgramBuilder_AddCall({.builder = builder.get(),
                                    .thunk = thunk,
                                    .name = step.name.c_str(),
                                    .uses = step.uses.data(),
                                    .num_uses = step.uses.size()});
  } else {
    const NormSpec spec = step.norm.value_or(NormSpec{});
    const Coterie_RmsNorm norm = {
        .struct_size = Coterie_RmsNorm_STRUCT_SIZE,
        .weight = spec.weight,
        .normed = spec.normed,
        .residual = spec.residual ? &*spec.residual : nullptr,
        .output_scale = spec.output_scale ? &*spec.output_scale : nullptr,
        .hidden_size = spec.hidden_size,
        .eps = spec.eps,
        .weight_bias = spec.weight_bias};
    client::ProgramBuilder_AddCollective(
        {.builder = builder.get(),
         .thunk = thunk,
         .kind = step.kind,
         .grouping = step.grouping,
         .operands = step.operands.data(),
         .num_operands = step.operands.size(),
         .reduction = step.reduction,
         .root = step.root,
         .sources = step.sources.data(),
         .targets = step.targets.data(),
         .num_pairs = step.sources.size(),
         .is_asynchronous = step.is_asynchronous,
         .use_symmetric_buffer = step.use_symmetric_buffer,
         .p2p_memcpy_enabled = step.p2p_memcpy_enabled,
         .rms_norm = step.norm ? &norm : nullptr});
  }
}

}  // namespace coterie::test
