// The adapters of Coterie_Communicator: collectives, sends, receives and
// groups. Each builds a call of calls.h, which LocalRank validates and
// launches.
#include <algorithm>

#include "plugin/adapters.h"
#include "runtime/base/refuse.h"
#include "runtime/collective/calls.h"

namespace coterie::plugin {
namespace {

static_assert(COTERIE_TYPE_BC32 == kLastElementType &&
              COTERIE_REDUCTION_XOR == kLastReduction);

template <typename CBuffer>
Buffer FromC(const CBuffer& buffer) {
  return {buffer.data, buffer.size};
}

// Reads a caller's array of buffers in place, for a BufferList, so that a
// launch need not copy the array.
template <typename CBuffer>
struct BufferReader {
  Buffer operator()(size_t index) const { return FromC(buffers[index]); }

  const CBuffer* buffers;
};

template <typename CBuffer>
absl::StatusOr<BufferReader<CBuffer>> ListOf(const char* field,
                                             const CBuffer* buffers,
                                             size_t size) {
  COTERIE_RETURN_IF_ERROR(CheckList(field, buffers, size).status());
  return BufferReader<CBuffer>{buffers};
}

// The size of a gather's or scatter's list, which only the root has.
template <typename Args>
absl::StatusOr<size_t> SizeOfRootsList(const Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  return args.communicator->rank->rank() == args.root ? args.num_blocks : 0;
}

template <typename Args>
Elements ElementsOf(const Args& args) {
  return {args.element_type, args.count};
}

template <typename Args, typename Call>
absl::Status Submit(const Args& args, const Call& call) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  COTERIE_RETURN_IF_ERROR(CheckLaunch(args.launch));
  const LaunchTarget target = TargetOf(args.launch);
  return WithEvent(*args.communicator, args.launch.event,
                   [&](std::shared_ptr<Event>* event) {
                     return args.communicator->rank->Submit(call, target,
                                                            event);
                   });
}

// Checks a handle that must have been made with `communicator`'s rank.
template <typename Handle>
absl::Status CheckHandleOf(const Coterie_Communicator* communicator,
                           const char* field, const Handle* handle) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", communicator));
  COTERIE_RETURN_IF_ERROR(CheckHandle(field, handle));
  if (handle->rank == communicator->rank) return absl::OkStatus();
  return Refuse(field, " belongs to another rank or another clique");
}

static_assert(COTERIE_ANY_SOURCE == kAnySource);

template <typename Args>
absl::Status StartTagged(Args& args, bool is_send, Buffer buffer) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  const Coterie_Communicator& handle = *args.communicator;
  return WithEvent(handle, &args.event, [&](std::shared_ptr<Event>* event) {
    return handle.rank->StartTagged(is_send, buffer, ElementsOf(args),
                                    args.peer, args.tag, *event);
  });
}

}  // namespace

absl::Status Communicator_Destroy(Coterie_Communicator_Destroy_Args& args) {
  return DestroyHandle(args.communicator);
}

absl::Status Communicator_GetInfo(Coterie_Communicator_GetInfo_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  const LocalRank& rank = *args.communicator->rank;
  args.rank = rank.rank();
  args.num_ranks = rank.num_ranks();
  args.device_ordinal = rank.device_ordinal();
  args.platform_handle = rank.communicator().platform_handle();
  args.last_algorithm = rank.communicator().last_algorithm();
  args.supports_device_communicators =
      rank.communicator().memory().CheckDeviceCommunicatorSupport().ok();
  return absl::OkStatus();
}

absl::Status Communicator_AllReduce(Coterie_Communicator_AllReduce_Args& args) {
  return Submit(args, AllReduceCall{FromC(args.send), FromC(args.recv),
                                    ElementsOf(args), args.reduction});
}

absl::Status Communicator_Broadcast(Coterie_Communicator_Broadcast_Args& args) {
  return Submit(args, BroadcastCall{FromC(args.send), FromC(args.recv),
                                    ElementsOf(args), args.root});
}

absl::Status Communicator_ReduceScatter(
    Coterie_Communicator_ReduceScatter_Args& args) {
  return Submit(args, ReduceScatterCall{FromC(args.send), FromC(args.recv),
                                        ElementsOf(args), args.reduction});
}

absl::Status Communicator_AllGather(Coterie_Communicator_AllGather_Args& args) {
  return Submit(args, AllGatherCall{FromC(args.send), FromC(args.recv),
                                    ElementsOf(args)});
}

absl::Status Communicator_AllToAll(Coterie_Communicator_AllToAll_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  COTERIE_ASSIGN_OR_RETURN(const auto send,
                           ListOf("send", args.send, args.num_blocks));
  COTERIE_ASSIGN_OR_RETURN(const auto recv,
                           ListOf("recv", args.recv, args.num_blocks));
  return Submit(args, AllToAllCall{{args.num_blocks, send},
                                   {args.num_blocks, recv},
                                   ElementsOf(args)});
}

absl::Status Communicator_Reduce(Coterie_Communicator_Reduce_Args& args) {
  return Submit(args, ReduceCall{FromC(args.send), FromC(args.recv),
                                 ElementsOf(args), args.reduction, args.root});
}

absl::Status Communicator_Gather(Coterie_Communicator_Gather_Args& args) {
  COTERIE_ASSIGN_OR_RETURN(const size_t size, SizeOfRootsList(args));
  COTERIE_ASSIGN_OR_RETURN(const auto recv, ListOf("recv", args.recv, size));
  return Submit(
      args,
      GatherCall{FromC(args.send), {size, recv}, ElementsOf(args), args.root});
}

absl::Status Communicator_Scatter(Coterie_Communicator_Scatter_Args& args) {
  COTERIE_ASSIGN_OR_RETURN(const size_t size, SizeOfRootsList(args));
  COTERIE_ASSIGN_OR_RETURN(const auto send, ListOf("send", args.send, size));
  return Submit(
      args,
      ScatterCall{{size, send}, FromC(args.recv), ElementsOf(args), args.root});
}

absl::Status Communicator_AllReduceRmsNorm(
    Coterie_Communicator_AllReduceRmsNorm_Args& args) {
  static_assert(COTERIE_MAX_HIDDEN_SIZE == RmsNorm::kMaxHiddenSize);
  return Submit(args,
                AllReduceRmsNormCall{.send = FromC(args.send),
                                     .residual = FromC(args.residual),
                                     .weight = FromC(args.weight),
                                     .normed = FromC(args.normed),
                                     .residual_out = FromC(args.residual_out),
                                     .num_tokens = args.num_tokens,
                                     .hidden_size = args.hidden_size,
                                     .type = args.element_type,
                                     .eps = args.eps,
                                     .weight_bias = args.weight_bias,
                                     .output_scale = args.output_scale});
}

absl::Status Communicator_Barrier(Coterie_Communicator_Barrier_Args& args) {
  return Submit(args, BarrierCall{});
}

absl::Status Communicator_AllGatherV(
    Coterie_Communicator_AllGatherV_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  COTERIE_ASSIGN_OR_RETURN(const auto recv,
                           ListOf("recv", args.recv, args.num_blocks));
  COTERIE_ASSIGN_OR_RETURN(const auto counts,
                           CheckList("counts", args.counts, args.num_blocks));
  return Submit(args, AllGatherVCall{FromC(args.send),
                                     {args.num_blocks, recv},
                                     counts,
                                     args.element_type});
}

absl::Status Communicator_ReduceScatterV(
    Coterie_Communicator_ReduceScatterV_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  COTERIE_ASSIGN_OR_RETURN(const auto send,
                           ListOf("send", args.send, args.num_blocks));
  COTERIE_ASSIGN_OR_RETURN(const auto counts,
                           CheckList("counts", args.counts, args.num_blocks));
  return Submit(args, ReduceScatterVCall{{args.num_blocks, send},
                                         FromC(args.recv),
                                         counts,
                                         args.element_type,
                                         args.reduction});
}

absl::Status Communicator_AllToAllV(Coterie_Communicator_AllToAllV_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  const size_t size = args.num_blocks;
  COTERIE_ASSIGN_OR_RETURN(const auto send, ListOf("send", args.send, size));
  COTERIE_ASSIGN_OR_RETURN(const auto send_counts,
                           CheckList("send_counts", args.send_counts, size));
  COTERIE_ASSIGN_OR_RETURN(const auto recv, ListOf("recv", args.recv, size));
  COTERIE_ASSIGN_OR_RETURN(const auto recv_counts,
                           CheckList("recv_counts", args.recv_counts, size));
  return Submit(args, AllToAllVCall{{size, send},
                                    send_counts,
                                    {size, recv},
                                    recv_counts,
                                    args.element_type});
}

absl::Status Communicator_Permute(Coterie_Communicator_Permute_Args& args) {
  PermuteCall call = {FromC(args.send), FromC(args.recv), ElementsOf(args)};
  if (args.source != nullptr) call.source = *args.source;
  COTERIE_ASSIGN_OR_RETURN(
      call.targets, CheckList("targets", args.targets, args.num_targets));
  return Submit(args, call);
}

absl::Status Communicator_Send(Coterie_Communicator_Send_Args& args) {
  return Submit(args, SendCall{FromC(args.send), ElementsOf(args), args.peer});
}

absl::Status Communicator_Recv(Coterie_Communicator_Recv_Args& args) {
  return Submit(args, RecvCall{FromC(args.recv), ElementsOf(args), args.peer});
}

absl::Status Communicator_Put(Coterie_Communicator_Put_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandleOf(args.communicator, "symmetric_memory",
                                        args.symmetric_memory));
  const bool has_signal = args.signals != nullptr;
  if (has_signal)
    COTERIE_RETURN_IF_ERROR(
        CheckHandleOf(args.communicator, "signals", args.signals));
  return Submit(args, PutCall{FromC(args.send), ElementsOf(args), args.peer,
                              args.symmetric_memory->memory, args.offset,
                              has_signal ? &args.signals->signals : nullptr,
                              args.signal});
}

absl::Status Communicator_Signal(Coterie_Communicator_Signal_Args& args) {
  COTERIE_RETURN_IF_ERROR(
      CheckHandleOf(args.communicator, "signals", args.signals));
  return Submit(args,
                SignalCall{args.peer, args.signals->signals, args.signal});
}

absl::Status Communicator_WaitSignal(
    Coterie_Communicator_WaitSignal_Args& args) {
  COTERIE_RETURN_IF_ERROR(
      CheckHandleOf(args.communicator, "signals", args.signals));
  return Submit(
      args, WaitSignalCall{args.peer, args.signals->signals, args.signal,
                           std::max(args.num_raises, 1U), FromC(args.recv)});
}

absl::Status Communicator_SendTagged(
    Coterie_Communicator_SendTagged_Args& args) {
  return StartTagged(args, /*is_send=*/true, FromC(args.send));
}

absl::Status Communicator_RecvTagged(
    Coterie_Communicator_RecvTagged_Args& args) {
  return StartTagged(args, /*is_send=*/false, FromC(args.recv));
}

absl::Status Communicator_BeginGroup(
    Coterie_Communicator_BeginGroup_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  return args.communicator->rank->BeginGroup();
}

absl::Status Communicator_EndGroup(Coterie_Communicator_EndGroup_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  return WithEvent(
      *args.communicator, args.event, [&](std::shared_ptr<Event>* event) {
        return args.communicator->rank->EndGroup(args.discard, event);
      });
}

}  // namespace coterie::plugin
