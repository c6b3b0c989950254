// What the drop-in for NCCL adds to a call that it forwards:
//   forwarding_time path/to/real/libnccl.so.2 path/to/drop-in/libnccl.so.2
// It times empty all-reduces of one rank, which launch nothing, alone and each
// in a group. The two libraries take turns. It prints a JSON line for each
// time.
#include <dlfcn.h>
#include <nccl.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "clients/cli/support/median.h"
#include "clients/common/device.h"

#define COTERIE_FIND(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(library_, #function))

namespace coterie::bench {
namespace {

void Require(ncclResult_t result) {
  if (result != ncclSuccess)
    throw std::runtime_error("NCCL gave the error " + std::to_string(result));
}

class LoneRank {
 public:
  explicit LoneRank(const char* path)
      : library_(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
    ncclUniqueId id = {};
    Require(COTERIE_FIND(ncclGetUniqueId)(&id));
    Require(COTERIE_FIND(ncclCommInitRank)(&comm_, 1, id, 0));
  }

  // In microseconds, for one call or one group.
  double Time(bool is_grouped, cudaStream_t stream) const {
    constexpr int kCalls = 1000;
    auto* const start_group = COTERIE_FIND(ncclGroupStart);
    auto* const all_reduce = COTERIE_FIND(ncclAllReduce);
    auto* const end_group = COTERIE_FIND(ncclGroupEnd);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCalls; ++i) {
      if (is_grouped) Require(start_group());
      Require(
          all_reduce(nullptr, nullptr, 0, ncclFloat, ncclSum, comm_, stream));
      if (is_grouped) Require(end_group());
    }
    const std::chrono::duration<double, std::micro> time =
        std::chrono::steady_clock::now() - start;
    return time.count() / kCalls;
  }

 private:
  void* library_;
  ncclComm_t comm_ = nullptr;
};

void CompareLibraries(const char* real_path, const char* drop_in_path) {
  constexpr int kBatches = 101;
  // With this backend the drop-in serves nothing.
  setenv("COTERIE_BACKEND", "host", 1);
  setenv("COTERIE_NCCL_LIBRARY", real_path, 1);
  const auto device = client::MakeCudaDevice(0);
  auto* const stream = static_cast<cudaStream_t>(device->launch().cuda_stream);
  const LoneRank real(real_path);
  const LoneRank drop_in(drop_in_path);
  for (const bool is_grouped : {false, true}) {
    std::vector<double> direct(kBatches);
    std::vector<double> forwarded(kBatches);
    for (int batch = 0; batch < kBatches; ++batch) {
      direct[batch] = real.Time(is_grouped, stream);
      forwarded[batch] = drop_in.Time(is_grouped, stream);
    }
    std::printf(
        "{\"grouped\": %s, \"direct_us\": %.4f, \"forwarded_us\": %.4f}\n",
        is_grouped ? "true" : "false", cli::Median(direct),
        cli::Median(forwarded));
  }
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) {
  try {
    if (argc != 3)
      throw std::runtime_error("give the paths of NCCL and of the drop-in");
    coterie::bench::CompareLibraries(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "forwarding_time: %s\n", error.what());
    return 1;
  }
}
