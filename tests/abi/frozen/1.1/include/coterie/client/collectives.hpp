// Part of coterie/coterie.hpp: collectives, sends and receives on spans.
//
// A call takes its count and its element type from its spans, and throws
// INVALID_ARGUMENT if they do not fit each other exactly. The spans' memory
// must stay valid until the call's work has ended.
#ifndef COTERIE_CLIENT_COLLECTIVES_HPP_
#define COTERIE_CLIENT_COLLECTIVES_HPP_

#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "coterie/client/cliques.hpp"
#include "coterie/client/error.hpp"
#include "coterie/client/handles.hpp"
#include "coterie/client/span.hpp"
#include "coterie/client/streams.hpp"
#include "coterie/client/table.hpp"
#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

namespace internal {

// Throws unless `whole` has the type of `block`, and `num_blocks` times its
// elements. The plugin accepts buffers that are larger than needed, and sees
// only one type, so it would notice neither mistake.
inline void RequireBlocks(ConstSpan whole, ConstSpan block, size_t num_blocks) {
  if (whole.element_type() != block.element_type()) {
    throw Error(COTERIE_CODE_INVALID_ARGUMENT,
                "send and recv have different element types");
  }
  if (whole.count() != block.count() * num_blocks) {
    throw Error(COTERIE_CODE_INVALID_ARGUMENT,
                "a span has " + std::to_string(whole.count()) +
                    " elements, where the call needs " +
                    std::to_string(num_blocks) + " times " +
                    std::to_string(block.count()));
  }
}

inline size_t NumRanks(const Communicator& communicator) {
  return static_cast<size_t>(GetInfo(communicator).num_ranks);
}

// Arguments for a call that moves blocks of the count and type of `block`.
template <typename Args>
Args ArgsFor(const Communicator& communicator, ConstSpan block) {
  Args args{};
  args.communicator = communicator.get();
  args.count = block.count();
  args.element_type = block.element_type();
  return args;
}

inline Coterie_ConstBuffer BufferOf(ConstSpan span) {
  return {span.address(), span.size_bytes()};
}
inline Coterie_Buffer BufferOf(Span span) {
  return {span.address(), span.size_bytes()};
}

// Cuts `whole` into equal blocks.
template <typename Void>
auto BlocksOf(BasicSpan<Void> whole, size_t num_blocks) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  const size_t size = whole.size_bytes() / num_blocks;
  std::vector<decltype(BufferOf(whole))> blocks(num_blocks);
  for (size_t i = 0; i < num_blocks; ++i) {
    blocks[i] = {static_cast<Byte*>(whole.address()) + i * size, size};
  }
  return blocks;
}

}  // namespace internal

// Collective. Every rank's `recv` gets the reduction of all the ranks' `send`.
// In place: pass the same span twice.
inline void AllReduce(const Communicator& communicator, ConstSpan send,
                      Span recv,
                      Coterie_Reduction reduction = COTERIE_REDUCTION_SUM,
                      const Launch& launch = {}) {
  internal::RequireBlocks(recv, send, 1);
  auto args = internal::ArgsFor<Coterie_Communicator_AllReduce_Args>(
      communicator, send);
  args.send = internal::BufferOf(send);
  args.recv = internal::BufferOf(recv);
  args.reduction = reduction;
  launch.Run(Communicator_AllReduce, args);
}

// Collective. The root's `recv` gets the reduction of all the ranks' `send`.
// The other ranks' `recv` is not used, and may be {}.
inline void Reduce(const Communicator& communicator, ConstSpan send, Span recv,
                   int root,
                   Coterie_Reduction reduction = COTERIE_REDUCTION_SUM,
                   const Launch& launch = {}) {
  auto args =
      internal::ArgsFor<Coterie_Communicator_Reduce_Args>(communicator, send);
  args.send = internal::BufferOf(send);
  if (GetInfo(communicator).rank == root) {
    internal::RequireBlocks(recv, send, 1);
    args.recv = internal::BufferOf(recv);
  }
  args.reduction = reduction;
  args.root = root;
  launch.Run(Communicator_Reduce, args);
}

// Collective. Every rank's `recv` gets the root's `send`. The other ranks'
// `send` is not used, and may be {}.
inline void Broadcast(const Communicator& communicator, ConstSpan send,
                      Span recv, int root, const Launch& launch = {}) {
  auto args = internal::ArgsFor<Coterie_Communicator_Broadcast_Args>(
      communicator, recv);
  if (GetInfo(communicator).rank == root) {
    internal::RequireBlocks(send, recv, 1);
    args.send = internal::BufferOf(send);
  }
  args.recv = internal::BufferOf(recv);
  args.root = root;
  launch.Run(Communicator_Broadcast, args);
}

// Collective. `recv` has a block for each rank, and block r gets rank r's
// `send`.
inline void AllGather(const Communicator& communicator, ConstSpan send,
                      Span recv, const Launch& launch = {}) {
  internal::RequireBlocks(recv, send, internal::NumRanks(communicator));
  auto args = internal::ArgsFor<Coterie_Communicator_AllGather_Args>(
      communicator, send);
  args.send = internal::BufferOf(send);
  args.recv = internal::BufferOf(recv);
  launch.Run(Communicator_AllGather, args);
}

// Collective. `send` has a block for each rank, and rank r's `recv` gets the
// reduction of all the ranks' block r.
inline void ReduceScatter(const Communicator& communicator, ConstSpan send,
                          Span recv,
                          Coterie_Reduction reduction = COTERIE_REDUCTION_SUM,
                          const Launch& launch = {}) {
  internal::RequireBlocks(send, recv, internal::NumRanks(communicator));
  auto args = internal::ArgsFor<Coterie_Communicator_ReduceScatter_Args>(
      communicator, recv);
  args.send = internal::BufferOf(send);
  args.recv = internal::BufferOf(recv);
  args.reduction = reduction;
  launch.Run(Communicator_ReduceScatter, args);
}

// Collective. Both spans have a block for each rank. Block r of `send` goes to
// rank r, and block r of `recv` comes from rank r. Never in place.
inline void AllToAll(const Communicator& communicator, ConstSpan send,
                     Span recv, const Launch& launch = {}) {
  const size_t num_ranks = internal::NumRanks(communicator);
  const ConstSpan block(send.address(), send.count() / num_ranks,
                        send.element_type(), send.element_size());
  internal::RequireBlocks(send, block, num_ranks);
  internal::RequireBlocks(recv, block, num_ranks);
  const auto sends = internal::BlocksOf(send, num_ranks);
  const auto recvs = internal::BlocksOf(recv, num_ranks);
  auto args = internal::ArgsFor<Coterie_Communicator_AllToAll_Args>(
      communicator, block);
  args.send = sends.data();
  args.recv = recvs.data();
  args.num_blocks = num_ranks;
  launch.Run(Communicator_AllToAll, args);
}

// Collective. The root's `recv` has a block for each rank, and block r gets
// rank r's `send`. The other ranks' `recv` is not used, and may be {}.
inline void Gather(const Communicator& communicator, ConstSpan send, Span recv,
                   int root, const Launch& launch = {}) {
  std::vector<Coterie_Buffer> blocks;
  if (GetInfo(communicator).rank == root) {
    const size_t num_ranks = internal::NumRanks(communicator);
    internal::RequireBlocks(recv, send, num_ranks);
    blocks = internal::BlocksOf(recv, num_ranks);
  }
  auto args =
      internal::ArgsFor<Coterie_Communicator_Gather_Args>(communicator, send);
  args.send = internal::BufferOf(send);
  args.recv = blocks.data();
  args.num_blocks = blocks.size();
  args.root = root;
  launch.Run(Communicator_Gather, args);
}

// Collective. The root's `send` has a block for each rank, and rank r's `recv`
// gets block r. The other ranks' `send` is not used, and may be {}.
inline void Scatter(const Communicator& communicator, ConstSpan send, Span recv,
                    int root, const Launch& launch = {}) {
  std::vector<Coterie_ConstBuffer> blocks;
  if (GetInfo(communicator).rank == root) {
    const size_t num_ranks = internal::NumRanks(communicator);
    internal::RequireBlocks(send, recv, num_ranks);
    blocks = internal::BlocksOf(send, num_ranks);
  }
  auto args =
      internal::ArgsFor<Coterie_Communicator_Scatter_Args>(communicator, recv);
  args.send = blocks.data();
  args.num_blocks = blocks.size();
  args.recv = internal::BufferOf(recv);
  args.root = root;
  launch.Run(Communicator_Scatter, args);
}

// Collective. No rank's stream passes the barrier before every rank's stream
// has reached it.
inline void Barrier(const Communicator& communicator,
                    const Launch& launch = {}) {
  Coterie_Communicator_Barrier_Args args{};
  args.communicator = communicator.get();
  launch.Run(Communicator_Barrier, args);
}

// Pairs with the peer's next Recv from this rank. A send might not end before
// its receive starts, so ranks that send to each other must do so in a Group.
inline void Send(const Communicator& communicator, ConstSpan send, int peer,
                 const Launch& launch = {}) {
  auto args =
      internal::ArgsFor<Coterie_Communicator_Send_Args>(communicator, send);
  args.send = internal::BufferOf(send);
  args.peer = peer;
  launch.Run(Communicator_Send, args);
}

// Pairs with the peer's next Send to this rank.
inline void Recv(const Communicator& communicator, Span recv, int peer,
                 const Launch& launch = {}) {
  auto args =
      internal::ArgsFor<Coterie_Communicator_Recv_Args>(communicator, recv);
  args.recv = internal::BufferOf(recv);
  args.peer = peer;
  launch.Run(Communicator_Recv, args);
}

// Launches the calls that `make_calls()` makes on the communicator as one
// group. If `make_calls` throws, none of them runs. The calls themselves give
// no events, but if `event` is set, it gets an event for the whole group.
template <typename Function>
void Group(Coterie_Communicator* communicator, Function&& make_calls,
           Event* event = nullptr) {
  Coterie_Communicator_BeginGroup_Args begin{};
  Coterie_Communicator_EndGroup_Args end{};
  begin.communicator = end.communicator = communicator;
  Communicator_BeginGroup(begin);
  try {
    std::forward<Function>(make_calls)();
  } catch (...) {
    end.discard = true;
    Communicator_EndGroup(end);
    throw;
  }
  Coterie_Event* made = nullptr;
  if (event != nullptr) end.event = &made;
  Communicator_EndGroup(end);
  if (event != nullptr) event->reset(made);
}

// The same, on a handle that C++ owns.
template <typename Function>
void Group(const Communicator& communicator, Function&& make_calls,
           Event* event = nullptr) {
  Group(communicator.get(), std::forward<Function>(make_calls), event);
}

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_COLLECTIVES_HPP_
