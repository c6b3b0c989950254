// The kernels around an all-reduce in a step of tensor-parallel decoding. All
// sizes count 16-byte vectors of bf16.
#include <cuda_bf16.h>

namespace {

struct alignas(16) Pairs {
  __nv_bfloat162 at[4];
};

// Waits for the stream's earlier kernel, and lets the next one start early.
// Neither does anything unless a launch asks for it.
__device__ void FollowEarlierKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ float SumOverWarp(float value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

}  // namespace

// Stands for the matrix product whose result the ranks sum. Each thread writes
// one vector.
extern "C" __global__ void Produce(uint4* to, const uint4* from) {
  FollowEarlierKernel();
  const size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  to[index] = from[index];
}

// A block takes a row, and each thread keeps two of its vectors in registers.
// So every buffer is touched once, with one barrier.
extern "C" __global__ void __launch_bounds__(512)
    AddAndNormalize(const Pairs* __restrict__ sums,
                    const Pairs* __restrict__ residual,
                    const Pairs* __restrict__ weight,
                    Pairs* __restrict__ normed,
                    Pairs* __restrict__ residual_out, float eps) {
  constexpr int kDepth = 2;
  __shared__ float of_warp[32];
  const size_t first = size_t{blockIdx.x} * kDepth * blockDim.x + threadIdx.x;
  Pairs values[kDepth];
  Pairs added[kDepth];
  Pairs weights[kDepth];
  for (int i = 0; i < kDepth; ++i)
    weights[i] = weight[threadIdx.x + i * blockDim.x];
  FollowEarlierKernel();
  for (int i = 0; i < kDepth; ++i) {
    values[i] = sums[first + i * blockDim.x];
    added[i] = residual[first + i * blockDim.x];
  }
  float squares = 0;
  for (int i = 0; i < kDepth; ++i) {
    for (int j = 0; j < 4; ++j) {
      values[i].at[j] = __hadd2(values[i].at[j], added[i].at[j]);
      const float2 pair = __bfloat1622float2(values[i].at[j]);
      squares = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares));
    }
    residual_out[first + i * blockDim.x] = values[i];
  }
  squares = SumOverWarp(squares);
  const unsigned lane = threadIdx.x % 32;
  if (lane == 0) of_warp[threadIdx.x / 32] = squares;
  __syncthreads();
  squares = SumOverWarp(lane < blockDim.x / 32 ? of_warp[lane] : 0);
  const float factor =
      rsqrtf(__fdividef(squares, 8.0F * kDepth * blockDim.x) + eps);
  for (int i = 0; i < kDepth; ++i) {
    for (int j = 0; j < 4; ++j) {
      const float2 pair = __bfloat1622float2(values[i].at[j]);
      const float2 scale = __bfloat1622float2(weights[i].at[j]);
      values[i].at[j] = __floats2bfloat162_rn(pair.x * factor * scale.x,
                                              pair.y * factor * scale.y);
    }
    normed[first + i * blockDim.x] = values[i];
  }
}
