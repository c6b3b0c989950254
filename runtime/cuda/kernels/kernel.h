// The macros and constants that all kernel source shares.
//
// A kernel's logic is a template over `Gpu`, a class of static primitives. On a
// GPU that class is CudaPrimitives. The tests supply another class, which runs
// the same source on CPU threads. A list of kernels declares each entry point
// with
//
//   COTERIE_KERNEL(name, Params, body)
//
// The file that includes the list defines this macro, and with it `Gpu`.
// COTERIE_NARROW_KERNEL declares a kernel with half as many threads in a block,
// so that each thread gets twice as many registers.
//
// To that logic, a "block" is a logical block: threads that share a barrier.
// CUDA's thread block is called a CTA here, and holds one or two logical
// blocks. Two of them fill a multiprocessor (SM), and each goes on moving data
// while the other waits. So a few CTAs move as much as their SMs can.
#ifndef COTERIE_RUNTIME_CUDA_KERNELS_KERNEL_H_
#define COTERIE_RUNTIME_CUDA_KERNELS_KERNEL_H_

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define COTERIE_DEVICE __device__ __forceinline__
#define COTERIE_DEVICE_COLD __device__ __noinline__ inline
#define COTERIE_UNROLL _Pragma("unroll")
#define COTERIE_NO_UNROLL _Pragma("unroll 1")
#else
#define COTERIE_DEVICE inline
#define COTERIE_DEVICE_COLD inline
#define COTERIE_UNROLL
#define COTERIE_NO_UNROLL
#endif

namespace coterie::cuda {

// Every kernel is compiled so that a CTA of this many blocks fits on an SM.
inline constexpr int kMostBlocksPerCta = 2;
inline constexpr int kThreadsPerBlock = 512;

// 16 bytes, which is the widest load or store that a thread makes.
struct alignas(16) Vector {
  uint64_t low;
  uint64_t high;
};
inline constexpr uint32_t kVectorSize = sizeof(Vector);

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_KERNELS_KERNEL_H_
