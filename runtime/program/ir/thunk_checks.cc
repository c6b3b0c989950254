// Checks the slices, operands and ranks of each kind of thunk.
#include "runtime/program/ir/thunk_checks.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "coterie/kernel_abi.h"
#include "coterie/program_limits.h"
#include "runtime/base/blame.h"
#include "runtime/base/element_type.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/norm_checks.h"
#include "runtime/collective/thunk_label.h"
#include "runtime/program/ir/buffer_uses.h"
#include "runtime/program/ir/refusal.h"

namespace coterie {
namespace {

using proto::Collective;

absl::Status CheckName(const char* field, const std::string& name) {
  if (name.size() > COTERIE_PROGRAM_MAX_NAME_BYTES) {
    return Refuse(field, " has ", name.size(), " bytes, but the limit is ",
                  COTERIE_PROGRAM_MAX_NAME_BYTES);
  }
  if (absl::StrContains(name, '\0')) return Refuse(field, " has a NUL byte");
  return absl::OkStatus();
}

absl::Status CheckSlice(const ProgramTables& tables,
                        const proto::Slice& slice) {
  COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(slice));
  if (slice.allocation() >= tables.allocation_sizes.size()) {
    return Refuse("allocation is ", slice.allocation(),
                  ", but the program has ", tables.allocation_sizes.size(),
                  " allocations");
  }
  const uint64_t size = tables.allocation_sizes[slice.allocation()];
  if (slice.offset() <= size && slice.size() <= size - slice.offset())
    return absl::OkStatus();
  return Refuse(slice.size(), " bytes at offset ", slice.offset(),
                " lie outside allocation ", slice.allocation(), ", which has ",
                size, " bytes");
}

absl::StatusOr<GroupingSummary> FindGrouping(const ProgramTables& tables,
                                             uint32_t number) {
  if (number < tables.groupings.size()) return tables.groupings[number];
  return Refuse("grouping is ", number, ", but the program defines ",
                tables.groupings.size());
}

absl::Status CheckHolds(const char* field, const proto::Slice& slice,
                        ElementType element_type, uint64_t count,
                        size_t num_blocks = 1) {
  const ElementInfo& type = InfoOf(element_type);
  if (count > slice.size() / (type.size * num_blocks)) {
    return Refuse(field, " has ", slice.size(), " bytes, too few for ",
                  num_blocks, num_blocks == 1 ? " block of " : " blocks of ",
                  count, " ", type.name);
  }
  if (slice.offset() % type.alignment == 0) return absl::OkStatus();
  return Refuse(field, " has the offset ", slice.offset(), ", but ", type.name,
                " needs a multiple of ", type.alignment);
}

absl::Status CheckOperand(const Collective& collective,
                          const proto::Operand& operand, size_t num_ranks) {
  COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(operand));
  if (!operand.has_element_type()) return Refuse("element_type is missing");
  const auto type = static_cast<ElementType>(operand.element_type());
  const auto reduction = static_cast<Reduction>(collective.reduction());
  if (!HasMeaning(type, reduction))
    return Refuse("the reduction ", NameOf(reduction), " has no meaning for ",
                  NameOf(type));

  const Collective::Operation operation = collective.operation();
  if (operand.has_source() == (operation == Collective::RECV))
    return Refuse(operand.has_source() ? "a receive takes no source"
                                       : "source is missing");
  if (operand.has_destination() == (operation == Collective::SEND)) {
    return Refuse(operand.has_destination() ? "a send takes no destination"
                                            : "destination is missing");
  }
  const auto num_blocks = [&](Collective::Operation with_all) {
    return operation == with_all || operation == Collective::ALL_TO_ALL
               ? num_ranks
               : 1;
  };
  if (operand.has_source()) {
    COTERIE_RETURN_IF_ERROR(CheckHolds("source", operand.source(), type,
                                       operand.count(),
                                       num_blocks(Collective::REDUCE_SCATTER)));
  }
  if (!operand.has_destination()) return absl::OkStatus();
  return CheckHolds("destination", operand.destination(), type, operand.count(),
                    num_blocks(Collective::ALL_GATHER));
}

// Refuses a field that the operation would ignore, since it is likely a
// mistake.
absl::Status CheckFieldsApply(const Collective& collective) {
  const Collective::Operation operation = collective.operation();
  const bool normalizes = operation == Collective::ALL_REDUCE_RMS_NORM;
  if (collective.has_rms_norm() != normalizes) {
    return Refuse(normalizes
                      ? "rms_norm is missing"
                      : "rms_norm is set, but the operation has no norm");
  }
  if (collective.reduction() != Collective::SUM && normalizes)
    return Refuse(
        "reduction is set, but an all-reduce with a norm always sums");
  if (collective.reduction() != Collective::SUM &&
      operation != Collective::ALL_REDUCE &&
      operation != Collective::REDUCE_SCATTER)
    return Refuse("reduction is set, but the operation does not reduce");
  if (collective.root() != 0 && operation != Collective::BROADCAST)
    return Refuse("root is set, but only a broadcast has one");
  if (!collective.sources().empty() && operation != Collective::PERMUTE &&
      operation != Collective::SEND && operation != Collective::RECV)
    return Refuse(
        "sources is set, but only a permute, a send or a receive has pairs");
  if (collective.p2p_memcpy_enabled() && operation != Collective::ALL_GATHER)
    return Refuse("p2p_memcpy_enabled is set, but only an all-gather has it");
  return absl::OkStatus();
}

// A send may block until its receive is posted, and every device posts its
// receive only after its own send. So the ranks of a cycle would deadlock.
absl::Status CheckNoCycle(std::map<uint32_t, uint32_t> source_by_target) {
  while (!source_by_target.empty()) {
    // Follows sources backwards from a rank. Each rank has at most one source,
    // so the walk never forks, and a cycle leads it back to a rank in `seen`.
    std::set<uint32_t> seen;
    uint32_t rank = source_by_target.begin()->first;
    while (const auto pair = source_by_target.extract(rank)) {
      seen.insert(rank);
      rank = pair.mapped();
    }
    if (seen.contains(rank)) {
      return Refuse("sources and targets form a cycle through rank ", rank,
                    ", in which every send would wait; use a permute");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRanks(const Collective& collective, size_t num_ranks) {
  if (collective.sources_size() != collective.targets_size()) {
    return Refuse("sources has ", collective.sources_size(),
                  " entries, and targets ", collective.targets_size());
  }
  const auto check = [&](const char* what, uint32_t rank) {
    return rank < num_ranks
               ? absl::OkStatus()
               : Refuse(what, rank,
                        ", but the smallest group has the ranks 0 to ",
                        num_ranks - 1);
  };
  COTERIE_RETURN_IF_ERROR(check("root is ", collective.root()));
  std::map<uint32_t, uint32_t> source_by_target;
  for (int i = 0; i < collective.sources_size(); ++i) {
    COTERIE_RETURN_IF_ERROR(check("sources lists ", collective.sources(i)));
    COTERIE_RETURN_IF_ERROR(check("targets lists ", collective.targets(i)));
    if (!source_by_target.emplace(collective.targets(i), collective.sources(i))
             .second)
      return Refuse("targets lists ", collective.targets(i), " twice");
  }
  if (collective.operation() == Collective::PERMUTE) return absl::OkStatus();
  return CheckNoCycle(std::move(source_by_target));
}

// The operands run as one group, so no slice may overlap a slice that is
// written. The exception is a source that equals its destination, in an
// all-reduce, a broadcast or a group of one rank. Other operations would need a
// different offset on each rank to work in place.
absl::Status CheckOverlaps(const Collective& collective,
                           std::vector<BufferUse> uses, size_t num_ranks) {
  const bool works_in_place =
      num_ranks == 1 || collective.operation() == Collective::ALL_REDUCE ||
      collective.operation() == Collective::BROADCAST;
  std::erase_if(uses, [&](const BufferUse& use) {
    const proto::Slice& destination =
        collective.operands(use.index).destination();
    return use.is_empty() ||
           (works_in_place && !use.is_written &&
            use.slice->allocation() == destination.allocation() &&
            use.slice->offset() == destination.offset() &&
            use.slice->size() == destination.size());
  });
  std::ranges::sort(uses, {}, &BufferUse::begin);
  // Among the uses so far, the use that ends last, and the write that ends
  // last.
  const BufferUse* any = nullptr;
  const BufferUse* written = nullptr;
  for (const BufferUse& use : uses) {
    const BufferUse* conflict = use.is_written ? any : written;
    if (conflict != nullptr && conflict->end() > use.begin()) {
      return Refuse(use.FieldName(), " overlaps ", conflict->FieldName(),
                    "; only an all-reduce or a broadcast works in place, on "
                    "equal slices");
    }
    if (any == nullptr || use.end() > any->end()) any = &use;
    if (use.is_written) written = &use;
  }
  return absl::OkStatus();
}

absl::Status CheckNormSlices(const proto::Operand& rows,
                             const proto::RmsNorm& norm) {
  COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(norm));
  const auto type = static_cast<ElementType>(rows.element_type());
  COTERIE_RETURN_IF_ERROR(CheckNormNumbers(type, norm.hidden_size(), norm.eps(),
                                           norm.weight_bias()));
  if (rows.count() % norm.hidden_size() != 0) {
    return Refuse("hidden_size is ", norm.hidden_size(),
                  ", which does not divide the operand's count, ",
                  rows.count());
  }
  if (!norm.has_weight()) return Refuse("weight is missing");
  if (!norm.has_normed()) return Refuse("normed is missing");
  if (norm.has_residual())
    COTERIE_RETURN_IF_ERROR(
        CheckHolds("residual", norm.residual(), type, rows.count()));
  if (norm.has_output_scale())
    COTERIE_RETURN_IF_ERROR(
        CheckHolds("output_scale", norm.output_scale(), ElementType::kF32, 1));
  COTERIE_RETURN_IF_ERROR(
      CheckHolds("weight", norm.weight(), type, norm.hidden_size()));
  return CheckHolds("normed", norm.normed(),
                    norm.has_output_scale() ? ElementType::kF8E4M3FN : type,
                    rows.count());
}

// The slices of an all-reduce with a norm lie apart, except that an output may
// equal the source or the residual if it has their element type.
absl::Status CheckNormOverlaps(const Collective& collective,
                               const std::vector<BufferUse>& uses) {
  const proto::RmsNorm& norm = collective.rms_norm();
  const auto replaces = [&](const BufferUse& output, const BufferUse& input) {
    return output.is_written &&
           !(output.slice == &norm.normed() && norm.has_output_scale()) &&
           (input.slice == &collective.operands(0).source() ||
            input.slice == &norm.residual()) &&
           output.begin() == input.begin() && output.end() == input.end();
  };
  for (auto a = uses.begin(); a != uses.end(); ++a) {
    for (auto b = uses.begin(); b != a; ++b) {
      if (!a->Overlaps(*b) || replaces(*a, *b) || replaces(*b, *a)) continue;
      return Refuse(a->FieldName(), " overlaps ", b->FieldName(),
                    "; an output may only equal the source or the residual, "
                    "and must have their type");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNormOf(const Collective& collective,
                         const std::vector<BufferUse>& uses) {
  if (collective.operands_size() != 1) {
    return Refuse("operands has ", collective.operands_size(),
                  " entries, but an all-reduce with a norm takes one");
  }
  COTERIE_RETURN_IF_ERROR(
      Annotate(CheckNormSlices(collective.operands(0), collective.rms_norm()),
               "rms_norm"));
  return CheckNormOverlaps(collective, uses);
}

absl::Status CheckCollective(const ProgramTables& tables,
                             const Collective& collective,
                             std::vector<BufferUse> uses) {
  COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(collective));
  if (!collective.has_operation()) return Refuse("operation is missing");
  if (collective.operands().empty()) return Refuse("operands is empty");
  COTERIE_ASSIGN_OR_RETURN(const GroupingSummary grouping,
                           FindGrouping(tables, collective.grouping()));
  COTERIE_RETURN_IF_ERROR(CheckFieldsApply(collective));
  COTERIE_RETURN_IF_ERROR(CheckRanks(collective, grouping.fewest_devices));
  for (int i = 0; i < collective.operands_size(); ++i) {
    const absl::Status status =
        CheckOperand(collective, collective.operands(i), grouping.most_devices);
    if (!status.ok())
      return Annotate(status, absl::StrCat("operands[", i, "]"));
  }
  if (collective.has_rms_norm()) return CheckNormOf(collective, uses);
  return CheckOverlaps(collective, std::move(uses), grouping.most_devices);
}

absl::Status CheckMetadata(const ProgramTables& tables,
                           const proto::Metadata& metadata) {
  COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(metadata));
  COTERIE_ASSIGN_OR_RETURN(const GroupingSummary grouping,
                           FindGrouping(tables, metadata.grouping()));
  if (grouping.mode != proto::Grouping::CROSS_REPLICA_AND_PARTITION ||
      grouping.fewest_devices != grouping.most_devices) {
    return Refuse(
        "groups must have one size, and the mode CROSS_REPLICA_AND_PARTITION");
  }
  for (int i = 0; i < metadata.parameters_size(); ++i) {
    const absl::Status status = CheckSlice(tables, metadata.parameters(i));
    if (!status.ok())
      return Annotate(status, absl::StrCat("parameters[", i, "]"));
  }
  const size_t size =
      sizeof(Coterie_KernelMetadataHeader) +
      sizeof(void*) * metadata.parameters_size() * grouping.most_devices;
  if (metadata.result().size() != size) {
    return Refuse("result has ", metadata.result().size(), " bytes, but ",
                  metadata.parameters_size(), " parameters on ",
                  grouping.most_devices, " ranks take exactly ", size);
  }
  if (metadata.result().offset() % sizeof(void*) == 0) return absl::OkStatus();
  return Refuse("result has the offset ", metadata.result().offset(),
                ", but needs a multiple of 8");
}

absl::Status CheckCall(const proto::Call& call) {
  COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(call));
  for (const proto::BufferUse& use : call.uses())
    COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(use));
  return call.name().empty() ? Refuse("name is empty")
                             : CheckName("name", call.name());
}

}  // namespace

absl::Status CheckThunk(const ProgramTables& tables,
                        const proto::Thunk& thunk) {
  COTERIE_RETURN_IF_ERROR(CheckNoUnknownFields(thunk));
  if (thunk.id() < 0) return Refuse("id is negative");
  COTERIE_RETURN_IF_ERROR(CheckName("annotation", thunk.annotation()));
  const int num_operands = thunk.collective().operands_size() +
                           thunk.call().uses_size() +
                           thunk.metadata().parameters_size();
  if (num_operands > COTERIE_PROGRAM_MAX_THUNK_OPERANDS) {
    return Refuse("has ", num_operands, " operands, but the limit is ",
                  COTERIE_PROGRAM_MAX_THUNK_OPERANDS);
  }
  std::vector<BufferUse> uses = BufferUsesOf(thunk);
  for (const BufferUse& use : uses) {
    const absl::Status status = CheckSlice(tables, *use.slice);
    if (!status.ok()) return Annotate(status, use.FieldName());
  }
  switch (thunk.kind_case()) {
    case proto::Thunk::kCollective:
      return CheckCollective(tables, thunk.collective(), std::move(uses));
    case proto::Thunk::kDone:
      return CheckNoUnknownFields(thunk.done());
    case proto::Thunk::kMetadata:
      return CheckMetadata(tables, thunk.metadata());
    case proto::Thunk::kCall:
      return CheckCall(thunk.call());
    case proto::Thunk::KIND_NOT_SET:
      break;
  }
  return Refuse("is none of collective, done, metadata and call");
}

uint32_t OldestFormatFor(const proto::Thunk& thunk) {
  return thunk.collective().has_rms_norm() ? 2 : 1;
}

std::string DescribeThunkAt(size_t index, const proto::Thunk& thunk) {
  constexpr size_t kMostShown = 200;
  return absl::StrCat(
      "thunks[", index, "], ",
      DescribeThunk(thunk.id(), thunk.annotation().substr(0, kMostShown)));
}

}  // namespace coterie
