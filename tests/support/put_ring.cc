#include "tests/support/put_ring.h"

#include <algorithm>
#include <cstring>

#include "tests/support/inputs.h"

namespace coterie::test {

Bytes PutPattern(uint64_t seed, int rank, size_t size) {
  constexpr size_t kPeriod = 1021;
  Bytes bytes(size);
  for (size_t i = 0; i < std::min(size, kPeriod); ++i)
    bytes[i] = Hash(Hash(seed, rank), i);
  for (size_t at = kPeriod; at < size; at *= 2)
    std::memcpy(&bytes[at], bytes.data(), std::min(at, size - at));
  return bytes;
}

client::Signals MakeSignals(const Rank& rank, int32_t num_signals) {
  return client::Signals(
      client::Signals_Create(
          {.communicator = rank.communicator(), .num_signals = num_signals})
          .signals);
}

PutRing::PutRing(const Rank& own_rank, size_t size)
    : rank(own_rank), buffer(rank, size) {
  Write(rank, buffer.range.data, Bytes(size));
  memory = MakeSymmetricMemory(rank, {.range = buffer.range});
  signals = MakeSignals(rank, kNumSignals);
}

Coterie_Communicator_Put_Args PutRing::PutArgs(Coterie_ConstBuffer bytes,
                                               uint64_t offset,
                                               int32_t signal) const {
  return {.communicator = rank.communicator(),
          .send = bytes,
          .count = bytes.size,
          .element_type = COTERIE_TYPE_U8,
          .peer = next,
          .symmetric_memory = memory.get(),
          .offset = offset,
          .signals = signals.get(),
          .signal = signal,
          .launch = rank.device().launch()};
}

Coterie_Communicator_Signal_Args PutRing::SignalArgs(int32_t signal) const {
  return {.communicator = rank.communicator(),
          .peer = next,
          .signals = signals.get(),
          .signal = signal,
          .launch = rank.device().launch()};
}

Coterie_Communicator_WaitSignal_Args PutRing::WaitArgs(int32_t signal) const {
  return {.communicator = rank.communicator(),
          .peer = previous,
          .signals = signals.get(),
          .signal = signal,
          .launch = rank.device().launch()};
}

Coterie_KernelSignals PutRing::KernelSignals() const {
  const Coterie_KernelArgument argument =
      client::Signals_GetInfo({.signals = signals.get()}).kernel_argument;
  RequireEqual(argument.abi, COTERIE_KERNEL_ABI_COTERIE);
  RequireEqual(argument.size, sizeof(Coterie_KernelSignals));
  return *static_cast<const Coterie_KernelSignals*>(argument.data);
}

}  // namespace coterie::test
