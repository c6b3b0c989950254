#ifndef COTERIE_TESTS_BENCH_NCCL_VARIABLES_H_
#define COTERIE_TESTS_BENCH_NCCL_VARIABLES_H_

namespace coterie::bench {

// Sets what NCCL needs for ranks that are threads and may share GPUs, unless
// the user has. Call it before NCCL or any rank starts.
void SetNcclVariables(int num_ranks, int num_devices);

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_NCCL_VARIABLES_H_
