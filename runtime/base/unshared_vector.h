// A vector whose elements share no cache line with any other object.
#ifndef COTERIE_RUNTIME_BASE_UNSHARED_VECTOR_H_
#define COTERIE_RUNTIME_BASE_UNSHARED_VECTOR_H_

#include <cstddef>
#include <new>
#include <vector>

#include "runtime/base/ranges.h"

namespace coterie {

// Objects that are this far apart cause no false sharing. It is two cache
// lines, because processors prefetch lines in pairs.
inline constexpr size_t kUnsharedAlignment = 128;

template <typename T>
struct UnsharedAllocator {
  using value_type = T;

  UnsharedAllocator() = default;
  template <typename Other>
  explicit UnsharedAllocator(const UnsharedAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    return static_cast<T*>(
        ::operator new(RoundUp(count * sizeof(T), kUnsharedAlignment),
                       std::align_val_t{kUnsharedAlignment}));
  }
  void deallocate(T* data, size_t /*count*/) {
    ::operator delete(data, std::align_val_t{kUnsharedAlignment});
  }

  bool operator==(const UnsharedAllocator&) const = default;
};

// Use it for a list that a rank writes in each call. One thread creates all of
// a process's ranks, so their ordinary allocations lie side by side on the
// heap. A line that two ranks' threads share then costs a cache miss in each
// call, which is as much as a small collective's own exchange.
template <typename T>
using UnsharedVector = std::vector<T, UnsharedAllocator<T>>;

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_UNSHARED_VECTOR_H_
