// The machine code of this folder's kernels, which the build embeds.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_FATBIN_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_FATBIN_H_

extern "C" const unsigned char coterie_common_fatbin[];

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_FATBIN_H_
