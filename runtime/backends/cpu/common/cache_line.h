// The unit in which processor cores exchange memory.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CACHE_LINE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CACHE_LINE_H_

#include <cstddef>

namespace coterie::cpu {

inline constexpr size_t kCacheLine = 64;

// Starts to take the line at `address` away from the other cores, so that a
// later store to it need not wait for them.
inline void PrefetchForWrite(const void* address) {
#ifdef __x86_64__
  // Unless told the processor's model, compilers turn the builtin into a
  // prefetch for reading. Processors that lack this instruction skip it.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_CACHE_LINE_H_
