// Turns a collective's operands into the calls of a batch.
#include "runtime/program/exec/collective_thunk.h"

#include "runtime/base/status_macros.h"
#include "runtime/program/ir/buffer_uses.h"

namespace coterie {
namespace {

AllReduceRmsNormCall NormCallOf(const RunContext& run,
                                const proto::Operand& rows,
                                const proto::RmsNorm& norm) {
  const auto buffer = [&](const proto::Slice& slice, bool is_given = true) {
    const MemoryRange range = is_given ? run.RangeOf(slice) : MemoryRange{};
    return Buffer{range.data, range.size};
  };
  return {.send = buffer(rows.source()),
          .residual = buffer(norm.residual(), norm.has_residual()),
          .weight = buffer(norm.weight()),
          .normed = buffer(norm.normed()),
          .residual_out = buffer(rows.destination()),
          .num_tokens = rows.count() / norm.hidden_size(),
          .hidden_size = norm.hidden_size(),
          .type = rows.element_type(),
          .eps = norm.eps(),
          .weight_bias = norm.weight_bias(),
          .output_scale = static_cast<const float*>(
              buffer(norm.output_scale(), norm.has_output_scale()).data)};
}

}  // namespace

CollectiveThunk::CollectiveThunk(const proto::Thunk& message,
                                 CliqueBinding* binding)
    : Thunk(message, binding), collective_(message.collective()) {
  const uint32_t rank = binding != nullptr ? binding->rank_number() : 0;
  for (int i = 0; i < collective_.sources_size(); ++i) {
    if (collective_.targets(i) == rank) source_ = collective_.sources(i);
    if (collective_.sources(i) == rank)
      targets_.push_back(collective_.targets(i));
  }
  if (binding == nullptr || !collective_.use_symmetric_buffer()) return;
  for (const BufferUse& use : BufferUsesOf(message)) {
    if (use.slice->memory_space() == proto::Slice::COLLECTIVE &&
        !use.is_empty())
      binding->RequestWindow(use.slice->allocation());
  }
}

absl::Status CollectiveThunk::Initialize(const RunContext& /*run*/) {
  binding()->clique().thunk_names().Add(label().tag, name());
  return absl::OkStatus();
}

absl::Status CollectiveThunk::Execute(const RunContext& run) {
  if (binding() == nullptr) {
    for (const proto::Operand& operand : collective_.operands())
      COTERIE_RETURN_IF_ERROR(CopyOperand(run, operand));
    return absl::OkStatus();
  }
  const auto add_operands = [&](BatchBuilder& batch) {
    for (const proto::Operand& operand : collective_.operands())
      COTERIE_RETURN_IF_ERROR(AddOperand(run, operand, batch));
    return absl::OkStatus();
  };
  return binding()->Submit(label(), add_operands, run.main_stream);
}

absl::Status CollectiveThunk::AddOperand(const RunContext& run,
                                         const proto::Operand& operand,
                                         BatchBuilder& batch) const {
  const MemoryRange from = run.RangeOf(operand.source());
  const MemoryRange to = run.RangeOf(operand.destination());
  const Buffer send = {from.data, from.size};
  const Buffer recv = {to.data, to.size};
  const Elements elements = {operand.element_type(), operand.count()};
  const size_t block = BlockSizeOf(operand);
  switch (collective_.operation()) {
    case proto::Collective::ALL_REDUCE:
      return batch.Add(
          AllReduceCall{send, recv, elements, collective_.reduction()});
    case proto::Collective::ALL_REDUCE_RMS_NORM:
      return batch.Add(NormCallOf(run, operand, collective_.rms_norm()));
    case proto::Collective::BROADCAST:
      return batch.Add(BroadcastCall{send, recv, elements,
                                     static_cast<int32_t>(collective_.root())});
    case proto::Collective::REDUCE_SCATTER:
      return batch.Add(
          ReduceScatterCall{send, recv, elements, collective_.reduction()});
    case proto::Collective::ALL_GATHER:
      return batch.Add(AllGatherCall{send, recv, elements});
    case proto::Collective::ALL_TO_ALL: {
      const size_t num_ranks = binding()->key().num_ranks();
      return batch.Add(AllToAllCall{
          {num_ranks,
           [&](size_t rank) {
             return Buffer{from.data + rank * block, block};
           }},
          {num_ranks,
           [&](size_t rank) { return Buffer{to.data + rank * block, block}; }},
          elements});
    }
    case proto::Collective::PERMUTE:
      return batch.Add(PermuteCall{send, recv, elements, source_, targets_});
    case proto::Collective::SEND:
      for (const int32_t target : targets_)
        COTERIE_RETURN_IF_ERROR(batch.Add(SendCall{send, elements, target}));
      break;
    case proto::Collective::RECV:
      if (source_.has_value())
        return batch.Add(RecvCall{recv, elements, *source_});
      batch.AddCopy({nullptr, to.data, block});
      break;
  }
  return absl::OkStatus();
}

absl::Status CollectiveThunk::CopyOperand(const RunContext& run,
                                          const proto::Operand& operand) const {
  const proto::Collective::Operation operation = collective_.operation();
  const bool gets_zeros =
      !source_.has_value() && (operation == proto::Collective::PERMUTE ||
                               operation == proto::Collective::SEND ||
                               operation == proto::Collective::RECV);
  const LocalCopy copy = {
      gets_zeros ? nullptr : run.RangeOf(operand.source()).data,
      run.RangeOf(operand.destination()).data, BlockSizeOf(operand)};
  if (!operand.has_destination() || copy.size == 0 || copy.from == copy.to)
    return absl::OkStatus();
  return run.queue.Copy(copy, run.main_stream);
}

PeerCopyGatherThunk::PeerCopyGatherThunk(const proto::Thunk& message,
                                         CliqueBinding* binding)
    : CollectiveThunk(message, binding) {
  for (const proto::Operand& operand : collective().operands())
    binding->RequestPeerAddresses(operand.source().allocation());
}

absl::Status PeerCopyGatherThunk::Execute(const RunContext& run) {
  if (!binding()->has_peer_addresses()) return CollectiveThunk::Execute(run);
  const int num_ranks = binding()->key().num_ranks();
  // If either barrier fails, the copies may have read sources that were not
  // ready, or that were being overwritten. So the destinations are dependent
  // outputs, which a failure poisons.
  const auto add_barrier = [&](BatchBuilder& batch) {
    for (const proto::Operand& operand : collective().operands()) {
      batch.AddDependentOutput({run.RangeOf(operand.destination()).data,
                                num_ranks * BlockSizeOf(operand)});
    }
    return batch.Add(BarrierCall{});
  };
  const auto add_barrier_and_copies = [&](BatchBuilder& batch) {
    for (const proto::Operand& operand : collective().operands()) {
      const size_t block = BlockSizeOf(operand);
      // Each rank starts with its own block, so that the ranks do not all read
      // from the same peer at once.
      for (int step = 0; step < num_ranks; ++step) {
        const int peer = (binding()->rank_number() + step) % num_ranks;
        batch.AddCopy(
            {binding()->PeerAddress(operand.source().allocation(), peer) +
                 operand.source().offset(),
             run.RangeOf(operand.destination()).data + peer * block, block});
      }
    }
    return add_barrier(batch);
  };
  // After the first barrier every source is ready to be read. After the second,
  // every rank has read it, so it may be overwritten.
  COTERIE_RETURN_IF_ERROR(
      binding()->Submit(label(), add_barrier_and_copies, run.main_stream));
  return binding()->Submit(label(), add_barrier, run.main_stream);
}

}  // namespace coterie
