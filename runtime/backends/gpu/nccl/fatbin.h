// The machine code of this folder's kernels, which the build embeds.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_NCCL_FATBIN_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_NCCL_FATBIN_H_

extern "C" const unsigned char coterie_nccl_fatbin[];

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_NCCL_FATBIN_H_
