// The adapters of Coterie_ProgramBuilder, which convert C structs to the
// messages of program.proto.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "coterie/program_limits.h"
#include "plugin/adapters.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/program/ir/implementable.h"
#include "runtime/program/ir/refusal.h"

namespace coterie::plugin {
namespace {

using proto::Collective;

static_assert(int{COTERIE_THUNK_ALL_REDUCE} == Collective::ALL_REDUCE &&
              int{COTERIE_THUNK_RECV} == Collective::RECV &&
              int{COTERIE_THUNK_ALL_REDUCE_RMS_NORM} ==
                  Collective::ALL_REDUCE_RMS_NORM &&
              int{COTERIE_REDUCTION_AVERAGE} == Collective::AVERAGE &&
              int{COTERIE_TYPE_C128} == proto::C128 &&
              int{COTERIE_GROUP_FLATTENED} == proto::Grouping::FLATTENED &&
              int{COTERIE_MEMORY_COLLECTIVE} == proto::Slice::COLLECTIVE &&
              int{COTERIE_SHAPE_TOKEN} == OperandShape::kToken);

constexpr size_t kMaxOperands = COTERIE_PROGRAM_MAX_THUNK_OPERANDS;

absl::StatusOr<Collective::Operation> OperationOf(Coterie_ThunkKind kind) {
  if (Collective::Operation_IsValid(kind))
    return static_cast<Collective::Operation>(kind);
  return Refuse("kind is ", kind,
                ", which is no COTERIE_THUNK_* value of a collective");
}

absl::StatusOr<Collective::Reduction> ReductionOf(Coterie_Reduction reduction) {
  if (Collective::Reduction_IsValid(reduction))
    return static_cast<Collective::Reduction>(reduction);
  if (reduction > 0 && reduction <= kLastReduction) {
    return Refuse("reduction is ", NameOf(static_cast<Reduction>(reduction)),
                  ", but programs have no bitwise reductions");
  }
  return Refuse("reduction is ", reduction,
                ", which is no COTERIE_REDUCTION_* value");
}

// Here and below, a field with its default value is left unset, which keeps
// saved programs small.
proto::Thunk ThunkOf(const Coterie_ThunkInfo& info) {
  proto::Thunk thunk;
  if (info.id != 0) thunk.set_id(info.id);
  if (info.annotation != nullptr && info.annotation[0] != '\0')
    thunk.set_annotation(info.annotation);
  return thunk;
}

absl::Status Convert(const Coterie_Slice& from, proto::Slice& to) {
  if (!proto::Slice::MemorySpace_IsValid(from.memory_space))
    return Refuse("memory_space is ", from.memory_space,
                  ", which is no COTERIE_MEMORY_* value");
  if (from.allocation != 0) to.set_allocation(from.allocation);
  if (from.offset != 0) to.set_offset(from.offset);
  to.set_size(from.size);
  if (from.memory_space != COTERIE_MEMORY_DEFAULT)
    to.set_memory_space(
        static_cast<proto::Slice::MemorySpace>(from.memory_space));
  return absl::OkStatus();
}

absl::Status Convert(const Coterie_Operand& from,
                     Collective::Operation operation, proto::Operand& to) {
  if (!proto::ElementType_IsValid(from.element_type))
    return Refuse("element_type is ", DescribeMissingType(from.element_type));
  to.set_element_type(static_cast<proto::ElementType>(from.element_type));
  to.set_count(from.count);
  if (operation != Collective::RECV)
    COTERIE_RETURN_IF_ERROR(Convert(from.source, *to.mutable_source()));
  if (operation == Collective::SEND) return absl::OkStatus();
  return Convert(from.destination, *to.mutable_destination());
}

absl::Status Convert(const Coterie_RmsNorm& from, proto::RmsNorm& to) {
  COTERIE_RETURN_IF_ERROR(
      CheckStruct("rms_norm", "Coterie_RmsNorm", &from,
                  COTERIE_SIZE_THROUGH(Coterie_RmsNorm, weight_bias)));
  to.set_hidden_size(from.hidden_size);
  to.set_eps(from.eps);
  if (from.weight_bias != 0) to.set_weight_bias(from.weight_bias);
  absl::Status status = Convert(from.weight, *to.mutable_weight());
  status.Update(Convert(from.normed, *to.mutable_normed()));
  if (from.residual != nullptr)
    status.Update(Convert(*from.residual, *to.mutable_residual()));
  if (from.output_scale != nullptr)
    status.Update(Convert(*from.output_scale, *to.mutable_output_scale()));
  return Annotate(status, "rms_norm");
}

// Calls `convert` on each entry of a thunk's list. An error names the entry
// that was refused.
template <typename T, typename Converter>
absl::Status ConvertEach(const char* field, const T* data, size_t size,
                         Converter convert) {
  COTERIE_ASSIGN_OR_RETURN(const auto list,
                           CheckList(field, data, size, kMaxOperands));
  for (size_t i = 0; i < list.size(); ++i) {
    const absl::Status status = convert(list[i]);
    if (!status.ok()) return Annotate(status, absl::StrCat(field, "[", i, "]"));
  }
  return absl::OkStatus();
}

// Checks numbers that the saved format stores as unsigned.
absl::Status CheckNotNegative(const char* field,
                              absl::Span<const int32_t> numbers) {
  for (const int32_t number : numbers) {
    if (number < 0) return Refuse(field, " is ", number, ", which is negative");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Collective_CheckImplementable(
    Coterie_Collective_CheckImplementable_Args& args) {
  constexpr size_t kMaxDimensions = 256;
  COTERIE_ASSIGN_OR_RETURN(const auto operation, OperationOf(args.kind));
  COTERIE_ASSIGN_OR_RETURN(const auto reduction, ReductionOf(args.reduction));
  std::vector<OperandShape> shapes;
  COTERIE_RETURN_IF_ERROR(ConvertEach(
      "operands", args.operands, args.num_operands,
      [&](const Coterie_Shape& given) -> absl::Status {
        OperandShape& view = shapes.emplace_back(OperandShape{
            .element_type = given.element_type, .kind = given.kind});
        COTERIE_ASSIGN_OR_RETURN(
            view.dimensions, CheckList("dimensions", given.dimensions,
                                       given.num_dimensions, kMaxDimensions));
        if (given.minor_to_major != nullptr)
          view.minor_to_major = {given.minor_to_major, given.num_dimensions};
        return absl::OkStatus();
      }));
  return CheckImplementable(operation, reduction, shapes, args.dimension);
}

absl::Status ProgramBuilder_Create(Coterie_ProgramBuilder_Create_Args& args) {
  proto::Program frame;
  frame.set_num_replicas(std::max(args.num_replicas, 1U));
  frame.set_num_partitions(std::max(args.num_partitions, 1U));
  const size_t num_devices =
      size_t{frame.num_replicas()} * frame.num_partitions();
  COTERIE_RETURN_IF_ERROR(CheckCount("num_replicas times num_partitions",
                                     num_devices, COTERIE_PROGRAM_MAX_DEVICES));
  if (args.devices != nullptr)
    frame.mutable_devices()->Assign(args.devices, args.devices + num_devices);
  COTERIE_ASSIGN_OR_RETURN(
      const auto sizes,
      CheckList("allocation_sizes", args.allocation_sizes, args.num_allocations,
                COTERIE_PROGRAM_MAX_ALLOCATIONS));
  frame.mutable_allocation_sizes()->Assign(sizes.begin(), sizes.end());
  COTERIE_ASSIGN_OR_RETURN(ProgramBuilder builder,
                           ProgramBuilder::Create(std::move(frame)));
  args.builder = new Coterie_ProgramBuilder{std::move(builder)};
  return absl::OkStatus();
}

absl::Status ProgramBuilder_Destroy(Coterie_ProgramBuilder_Destroy_Args& args) {
  return DestroyHandle(args.builder);
}

absl::Status ProgramBuilder_AddGrouping(
    Coterie_ProgramBuilder_AddGrouping_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("builder", args.builder));
  std::optional<bool> flag;
  if (args.use_global_device_ids != nullptr) flag = *args.use_global_device_ids;
  COTERIE_ASSIGN_OR_RETURN(const auto mode,
                           GroupModeOf(args.channel_id != nullptr, flag));
  COTERIE_ASSIGN_OR_RETURN(
      const auto sizes,
      CheckList("group_sizes", args.group_sizes, args.num_groups,
                COTERIE_PROGRAM_MAX_DEVICES));
  if (!sizes.empty() && args.ids == nullptr) return NullError("ids");
  proto::Grouping grouping;
  grouping.set_mode(mode);
  size_t num_ids = 0;
  for (const size_t size : sizes) {
    if (size > COTERIE_PROGRAM_MAX_DEVICES - num_ids)
      return Refuse("group_sizes add up to more than the limit of ",
                    COTERIE_PROGRAM_MAX_DEVICES, " devices");
    grouping.add_replica_groups()->mutable_ids()->Assign(
        args.ids + num_ids, args.ids + num_ids + size);
    num_ids += size;
  }
  COTERIE_ASSIGN_OR_RETURN(args.grouping,
                           args.builder->builder.Add(std::move(grouping)));
  args.mode = mode;
  return absl::OkStatus();
}

absl::Status ProgramBuilder_AddCollective(
    Coterie_ProgramBuilder_AddCollective_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("builder", args.builder));
  ProgramBuilder& builder = args.builder->builder;
  COTERIE_ASSIGN_OR_RETURN(const auto operation, OperationOf(args.kind));
  COTERIE_ASSIGN_OR_RETURN(const auto reduction, ReductionOf(args.reduction));
  COTERIE_ASSIGN_OR_RETURN(const auto sources,
                           CheckList("sources", args.sources, args.num_pairs,
                                     COTERIE_PROGRAM_MAX_DEVICES));
  COTERIE_ASSIGN_OR_RETURN(const auto targets,
                           CheckList("targets", args.targets, args.num_pairs));

  COTERIE_RETURN_IF_ERROR(CheckNotNegative("grouping", {args.grouping}));
  COTERIE_RETURN_IF_ERROR(CheckNotNegative("root", {args.root}));
  COTERIE_RETURN_IF_ERROR(CheckNotNegative("a source", sources));
  COTERIE_RETURN_IF_ERROR(CheckNotNegative("a target", targets));

  proto::Thunk thunk = ThunkOf(args.thunk);
  Collective& collective = *thunk.mutable_collective();
  collective.set_operation(operation);
  collective.set_grouping(args.grouping);
  COTERIE_RETURN_IF_ERROR(ConvertEach(
      "operands", args.operands, args.num_operands,
      [&](const Coterie_Operand& operand) {
        return Convert(operand, operation, *collective.add_operands());
      }));
  if (COTERIE_HAS_FIELD(args, rms_norm) && args.rms_norm != nullptr)
    COTERIE_RETURN_IF_ERROR(
        Convert(*args.rms_norm, *collective.mutable_rms_norm()));
  if (reduction != Collective::SUM) collective.set_reduction(reduction);
  if (args.root != 0) collective.set_root(args.root);
  collective.mutable_sources()->Assign(sources.begin(), sources.end());
  collective.mutable_targets()->Assign(targets.begin(), targets.end());
  const uint64_t async_id = builder.next_async_id();
  if (args.is_asynchronous) collective.set_async_id(async_id);
  if (args.use_symmetric_buffer) collective.set_use_symmetric_buffer(true);
  if (args.p2p_memcpy_enabled) collective.set_p2p_memcpy_enabled(true);
  COTERIE_RETURN_IF_ERROR(builder.Add(std::move(thunk)));
  // No start thunk has the id UINT64_MAX, so a done thunk for a synchronous
  // collective is refused.
  args.async_id = args.is_asynchronous ? async_id : UINT64_MAX;
  return absl::OkStatus();
}

absl::Status ProgramBuilder_AddDone(Coterie_ProgramBuilder_AddDone_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("builder", args.builder));
  proto::Thunk thunk = ThunkOf(args.thunk);
  thunk.mutable_done()->set_async_id(args.async_id);
  return args.builder->builder.Add(std::move(thunk));
}

absl::Status ProgramBuilder_AddMetadata(
    Coterie_ProgramBuilder_AddMetadata_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("builder", args.builder));
  proto::Thunk thunk = ThunkOf(args.thunk);
  proto::Metadata& metadata = *thunk.mutable_metadata();
  COTERIE_RETURN_IF_ERROR(CheckNotNegative("grouping", {args.grouping}));
  metadata.set_grouping(args.grouping);
  COTERIE_RETURN_IF_ERROR(
      ConvertEach("parameters", args.parameters, args.num_parameters,
                  [&](const Coterie_Slice& slice) {
                    return Convert(slice, *metadata.add_parameters());
                  }));
  COTERIE_RETURN_IF_ERROR(
      Annotate(Convert(args.result, *metadata.mutable_result()), "result"));
  return args.builder->builder.Add(std::move(thunk));
}

absl::Status ProgramBuilder_AddCall(Coterie_ProgramBuilder_AddCall_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("builder", args.builder));
  if (args.name == nullptr) return NullError("name");
  proto::Thunk thunk = ThunkOf(args.thunk);
  proto::Call& call = *thunk.mutable_call();
  call.set_name(args.name);
  COTERIE_RETURN_IF_ERROR(ConvertEach(
      "uses", args.uses, args.num_uses, [&](const Coterie_BufferUse& given) {
        proto::BufferUse& use = *call.add_uses();
        if (given.is_written) use.set_is_written(true);
        return Convert(given.slice, *use.mutable_slice());
      }));
  return args.builder->builder.Add(std::move(thunk));
}

absl::Status ProgramBuilder_Build(Coterie_ProgramBuilder_Build_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("builder", args.builder));
  COTERIE_ASSIGN_OR_RETURN(auto program, args.builder->builder.Build());
  args.program = new Coterie_Program{std::move(program)};
  return absl::OkStatus();
}

}  // namespace coterie::plugin
