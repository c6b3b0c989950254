// The kernel that multiplies a rank's input by its factor, ahead of a
// pre-multiplied sum. It also compiles as C++, for the emulated GPU.
#ifndef COTERIE_CLIENTS_NCCL_SCALE_H_
#define COTERIE_CLIENTS_NCCL_SCALE_H_

#include <nccl.h>

#include <cstdint>
#include <cstring>

namespace coterie::drop_in {

// The scalar of ncclRedOpCreatePreMulSum.
struct Factor {
  ncclDataType_t type;
  const void* address;  // Where the GPU reads it, or null to take `bits`.
  uint64_t bits;
};

struct ScaleParams {
  const void* input;
  void* output;  // May be `input`.
  uint64_t count;
  Factor factor;
};

// Multiplies in the type `Wide`, and rounds the product once.
template <typename T, typename Wide = T>
__host__ __device__ void ScaleAs(const ScaleParams& params, uint64_t first,
                                 uint64_t stride) {
  const void* const address = params.factor.address;
  T factor;
  memcpy(static_cast<void*>(&factor),
         address != nullptr ? address : &params.factor.bits, sizeof factor);
  for (uint64_t i = first; i < params.count; i += stride) {
    const T element = static_cast<const T*>(params.input)[i];
    static_cast<T*>(params.output)[i] =
        static_cast<T>(static_cast<Wide>(element) * static_cast<Wide>(factor));
  }
}

// Scales every `stride`th element from `first` on. Integers wrap, so their sign
// does not matter.
__host__ __device__ inline void Scale(const ScaleParams& params, uint64_t first,
                                      uint64_t stride) {
  switch (params.factor.type) {
    case ncclInt8:
    case ncclUint8:
      return ScaleAs<uint8_t>(params, first, stride);
    case ncclInt32:
    case ncclUint32:
      return ScaleAs<uint32_t>(params, first, stride);
    case ncclInt64:
    case ncclUint64:
      return ScaleAs<uint64_t>(params, first, stride);
    case ncclFloat8e4m3:
      return ScaleAs<__nv_fp8_e4m3, float>(params, first, stride);
    case ncclFloat8e5m2:
      return ScaleAs<__nv_fp8_e5m2, float>(params, first, stride);
    case ncclFloat16:
      return ScaleAs<__half, float>(params, first, stride);
    case ncclBfloat16:
      return ScaleAs<__nv_bfloat16, float>(params, first, stride);
    case ncclFloat32:
      return ScaleAs<float>(params, first, stride);
    case ncclFloat64:
      return ScaleAs<double>(params, first, stride);
    case ncclNumTypes:
      return;
  }
}

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_SCALE_H_
