#include "tests/support/kernels/kernels.h"

#define ENTRY_POINT(name, Kernel)                             \
  extern "C" __global__ void name(                            \
      const __grid_constant__ coterie::test::Kernel kernel) { \
    kernel.Run(blockIdx.x);                                   \
  }

ENTRY_POINT(coterie_test_exchange, ExchangeKernel)
ENTRY_POINT(coterie_test_multimem_sum, MultimemSumKernel)
ENTRY_POINT(coterie_test_mark_parameter, MarkParameterKernel)
ENTRY_POINT(coterie_test_put_signal, PutSignalKernel)
