// Calls as a caller makes them, before any check. coterie.h documents each
// call, and errors name fields as that header does.
#ifndef COTERIE_RUNTIME_COLLECTIVE_CALLS_H_
#define COTERIE_RUNTIME_COLLECTIVE_CALLS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "runtime/base/element_type.h"
#include "runtime/collective/one_sided.h"

namespace coterie {

struct Buffer {
  // Casts the constness away, since one type serves inputs and outputs. Nothing
  // writes through this pointer to a buffer that the caller gave as constant.
  std::byte* start() const {
    return static_cast<std::byte*>(const_cast<void*>(data));
  }

  const void* data;
  size_t size;
};

struct Elements {
  // Call these two only after CheckElements (argument_checks.h) has passed.
  ElementType element_type() const { return static_cast<ElementType>(type); }
  size_t bytes() const { return count * SizeOf(element_type()); }

  int32_t type;
  uint64_t count;
};

struct AllReduceCall {
  Buffer send;
  Buffer recv;
  Elements elements;
  int32_t reduction;
};

struct BroadcastCall {
  Buffer send;
  Buffer recv;
  Elements elements;
  int32_t root;
};

struct ReduceScatterCall {
  Buffer send;
  Buffer recv;
  Elements elements;
  int32_t reduction;
};

struct AllGatherCall {
  Buffer send;
  Buffer recv;
  Elements elements;
};

// A view of a list of buffers, which works however the list's owner stores it.
struct BufferList {
  size_t size;
  absl::FunctionRef<Buffer(size_t)> at;
};

struct AllToAllCall {
  BufferList send;
  BufferList recv;
  Elements elements;
};

struct ReduceCall {
  Buffer send;
  Buffer recv;
  Elements elements;
  int32_t reduction;
  int32_t root;
};

// In the next two calls, only the root's list is used.

struct GatherCall {
  Buffer send;
  BufferList recv;
  Elements elements;
  int32_t root;
};

struct ScatterCall {
  BufferList send;
  Buffer recv;
  Elements elements;
  int32_t root;
};

struct AllReduceRmsNormCall {
  Buffer send;
  Buffer residual;
  Buffer weight;
  Buffer normed;
  Buffer residual_out;
  uint64_t num_tokens;
  uint64_t hidden_size;
  int32_t type;
  float eps;
  float weight_bias;
  const float* output_scale;
};

struct BarrierCall {};

// In each of the next three calls, all lists have the same size.

struct AllGatherVCall {
  Buffer send;
  BufferList recv;
  absl::Span<const uint64_t> counts;
  int32_t type;
};

struct ReduceScatterVCall {
  BufferList send;
  Buffer recv;
  absl::Span<const uint64_t> counts;
  int32_t type;
  int32_t reduction;
};

struct AllToAllVCall {
  BufferList send;
  absl::Span<const uint64_t> send_counts;
  BufferList recv;
  absl::Span<const uint64_t> recv_counts;
  int32_t type;
};

struct PermuteCall {
  Buffer send;
  Buffer recv;
  Elements elements;
  std::optional<int32_t> source;
  absl::Span<const int32_t> targets;
};

struct SendCall {
  Buffer send;
  Elements elements;
  int32_t peer;
};

struct RecvCall {
  Buffer recv;
  Elements elements;
  int32_t peer;
};

struct PutCall {
  Buffer send;
  Elements elements;
  int32_t peer;
  const std::shared_ptr<const SymmetricMemory>& window;
  uint64_t offset;
  const Signals* signals;  // May be null.
  int32_t signal;
};

struct SignalCall {
  int32_t peer;
  const Signals& signals;
  int32_t signal;
};

struct WaitSignalCall {
  int32_t peer;
  const Signals& signals;
  int32_t signal;
  uint32_t num_raises;  // At least 1.
  Buffer recv;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_CALLS_H_
