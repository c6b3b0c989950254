// The emulated driver's modules and launches. It compiles the product's own
// kernel lists for the CPU.
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <type_traits>

#include "clients/nccl/scale.h"
#include "runtime/backends/gpu/peer/kernels/params.h"
#include "tests/support/fake_queries.h"
#include "tests/support/fakes/cpu_grid.h"
#include "tests/support/fakes/cpu_primitives.h"
#include "tests/support/fakes/fake_cuda.h"
#include "tests/support/fakes/fake_cuda_switch.h"

struct CUmod_st {};

struct CUfunc_st {
  // Copies the argument, as a launch does. Returns null if the argument has a
  // multicast address that is partly unbound.
  std::function<void()> (*bind)(const void* argument);
};

namespace coterie::fake {
namespace {

// A block has more than one thread, so that a missing barrier within a block
// shows.
constexpr int kThreadsPerBlock = 2;

std::map<std::string, CUfunc_st>& Kernels() {
  static auto& kernels = *new std::map<std::string, CUfunc_st>;
  return kernels;
}

std::atomic<int> num_switch_reads = 0;
std::atomic<int> num_small_calls = 0;

template <typename Params>
std::function<void()> Bind(void (*body)(const Params&), const void* argument) {
  const Params& params = *static_cast<const Params*>(argument);
  if constexpr (requires { params.multicast_input; }) {
    num_switch_reads += params.multicast_input != nullptr ? 1 : 0;
    for (const void* address :
         {params.multicast_input, params.multicast_output}) {
      if (params.size != 0 && address != nullptr &&
          !MayLaunchOnMulticast(address))
        return nullptr;
    }
  }
  if constexpr (requires { params.multicast; }) {
    if (!MayLaunchOnMulticast(params.multicast)) return nullptr;
  }
  if (std::is_same_v<Params, peer::SmallCallParams>) ++num_small_calls;
  return [body, params] {
    body(params);
    if (CpuPrimitives::place().fences.has_missed())
      Violation("a multimem access", "an alias fence is missing");
  };
}

}  // namespace
}  // namespace coterie::fake

#define COTERIE_KERNEL(name, Params, ...)                             \
  const auto name =                                                   \
      ::coterie::fake::Kernels()[#name] = {[](const void* argument) { \
        using Gpu = ::coterie::fake::CpuPrimitives;                   \
        return ::coterie::fake::Bind<Params>(__VA_ARGS__, argument);  \
      }};
#define COTERIE_NARROW_KERNEL COTERIE_KERNEL
#include "runtime/backends/gpu/common/kernels/kernel_list.inc"
#include "runtime/backends/gpu/nccl/kernels/kernel_list.inc"
#include "runtime/backends/gpu/peer/kernels/kernel_list.inc"

// The kernel of the drop-in for NCCL.
COTERIE_KERNEL(coterie_scale, coterie::drop_in::ScaleParams,
               [](const coterie::drop_in::ScaleParams& params) {
                 const coterie::fake::ThreadPlace& place = Gpu::place();
                 Scale(params, (place.block * place.num_threads) + place.thread,
                       place.num_blocks * place.num_threads);
               })

extern "C" int FakeCudaCountMulticastReads() {
  return coterie::fake::num_switch_reads;
}

extern "C" int FakeCudaCountSmallCalls() {
  return coterie::fake::num_small_calls;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr uint32_t kFatbinMagic = 0xba55ed50;
  if (std::memcmp(image, &kFatbinMagic, sizeof kFatbinMagic) != 0)
    return CUDA_ERROR_INVALID_IMAGE;
  if (const int error =
          coterie::fake::NumberFromEnvironment("FAKE_CUDA_MODULE_ERROR", 0))
    return static_cast<CUresult>(error);
  static CUmod_st the_module;
  *module = &the_module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/,
                             const char* name) {
  const auto found = coterie::fake::Kernels().find(name);
  if (found == coterie::fake::Kernels().end()) return CUDA_ERROR_NOT_FOUND;
  *function = &found->second;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute,
                            CUfunction /*function*/) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    return CUDA_ERROR_INVALID_VALUE;
  *value = coterie::fake::kThreadsPerBlock * coterie::cuda::kMostBlocksPerCta;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned num_ctas,
                        unsigned /*grid_y*/, unsigned /*grid_z*/,
                        unsigned num_threads, unsigned blocks_per_cta,
                        unsigned /*block_z*/, unsigned /*shared_bytes*/,
                        CUstream stream, void** arguments, void** /*extra*/) {
  const unsigned num_blocks = num_ctas * blocks_per_cta;
  if (num_blocks == 0 || num_threads == 0 ||
      blocks_per_cta > coterie::cuda::kMostBlocksPerCta ||
      num_threads > coterie::fake::kThreadsPerBlock) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::function<void()> kernel = function->bind(arguments[0]);
  if (kernel == nullptr) {
    return coterie::fake::Violation("cuLaunchKernel",
                                    "the multicast object is partly unbound");
  }
  const bool has_one_queue = std::getenv("FAKE_CUDA_ONE_QUEUE") != nullptr;
  return coterie::fake::Enqueue(stream, [=](coterie::fake::CpuGrid& grid) {
    static auto& queue = *new std::mutex;
    std::unique_lock lock(queue, std::defer_lock);
    if (has_one_queue) lock.lock();
    coterie::fake::KernelFence::Release();
    grid.Run(num_blocks, num_threads, kernel);
    coterie::fake::KernelFence::Acquire();
  });
}
