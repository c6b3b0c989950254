// The algorithm `nccl`: the router hands the call to NCCL, which makes its own
// choice of algorithm. The descriptor needs no CUDA, so every build has it.
#include "runtime/tuning/algorithm.h"

namespace coterie::nccl {
namespace {

const Algorithm kNcclAlgorithm("nccl", Algorithm::Device::kGpu,
                               {.name = "nccl",
                                .serves = [](Operation) { return true; },
                                .applies_norm = true});

}  // namespace
}  // namespace coterie::nccl
