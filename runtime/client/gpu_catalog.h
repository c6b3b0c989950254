// The part of catalog.h that needs the CUDA Toolkit to compile. A build without
// the toolkit links no_gpu_catalog.cc in place of gpu_catalog.cc.
#ifndef COTERIE_RUNTIME_CLIENT_GPU_CATALOG_H_
#define COTERIE_RUNTIME_CLIENT_GPU_CATALOG_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/backend/backend.h"
#include "runtime/options/options.h"

namespace coterie {

// `kind` is kPeer, kNccl or kCuda. Errors have the codes of cuda::LoadDriver.
absl::StatusOr<std::unique_ptr<Backend>> OpenGpuBackend(BackendKind kind,
                                                        const Options& options);

// Lists the CUDA driver, NCCL and each GPU, as SurveyMachine does.
std::vector<Capability> SurveyGpus(const Options& options);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIENT_GPU_CATALOG_H_
