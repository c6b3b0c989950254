// Calls as a caller makes them, before any check. coterie.h documents each, and
// errors name fields as it does.
#ifndef COTERIE_RUNTIME_CLIQUE_CALLS_H_
#define COTERIE_RUNTIME_CLIQUE_CALLS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace coterie {

struct Buffer {
  const void* data;
  size_t size;
};

struct Elements {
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

// A view of a list, however its owner stores it.
struct BufferList {
  size_t size;
  absl::FunctionRef<Buffer(size_t)> at;
};

struct AllToAllCall {
  BufferList send;
  BufferList recv;
  Elements elements;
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

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_CALLS_H_
