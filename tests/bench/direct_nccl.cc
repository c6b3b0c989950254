#include "tests/bench/direct_nccl.h"

#include <dlfcn.h>

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "clients/cli/environment.h"
#include "tests/bench/nccl_variables.h"

// Looks the function up on every call. That is nothing beside a creation, and
// collectives are timed as graph replays.
#define COTERIE_NCCL_FUNCTION(function) \
  reinterpret_cast<decltype(&(function))>(Find(#function))
#define COTERIE_NCCL(function, ...) \
  ThrowIfError(COTERIE_NCCL_FUNCTION(function)(__VA_ARGS__), #function)

namespace coterie::bench {

DirectNccl::DirectNccl(const std::string& library, int num_ranks,
                       int num_devices)
    : num_ranks_(num_ranks) {
  SetNcclVariables(num_ranks, num_devices);
  // Graphs and eager calls never overlap here, so NCCL is spared that cost.
  cli::SetDefaultVariable("NCCL_GRAPH_MIXING_SUPPORT", "0");
  library_ = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr) {
    throw std::runtime_error(absl::StrCat("cannot load NCCL: ", dlerror()));
  }
  RenewId();
}

void DirectNccl::RenewId() { COTERIE_NCCL(ncclGetUniqueId, &id_); }

std::string DirectNccl::Version() const {
  int code = 0;
  COTERIE_NCCL(ncclGetVersion, &code);
  return absl::StrCat("NCCL ", code / 10000, ".", code / 100 % 100, ".",
                      code % 100);
}

ncclComm_t DirectNccl::Join(int rank) const {
  ncclComm_t communicator = nullptr;
  COTERIE_NCCL(ncclCommInitRank, &communicator, num_ranks_, id_, rank);
  return communicator;
}

void DirectNccl::Leave(ncclComm_t communicator) const {
  COTERIE_NCCL(ncclCommDestroy, communicator);
}

void DirectNccl::Enqueue(const cli::Workload& workload, ncclComm_t communicator,
                         void* stream) const {
  const cli::Case& spec = workload.spec();
  const ncclDataType_t type =
      spec.type.id == COTERIE_TYPE_F32 ? ncclFloat32 : ncclBfloat16;
  const void* input = workload.input().data;
  void* output = workload.output().data;
  if (spec.operation.reduces) {
    COTERIE_NCCL(ncclAllReduce, input, output, spec.count, type, ncclSum,
                 communicator, static_cast<cudaStream_t>(stream));
  } else {
    COTERIE_NCCL(ncclAllGather, input, output, spec.count, type, communicator,
                 static_cast<cudaStream_t>(stream));
  }
}

void* DirectNccl::Find(const char* name) const {
  void* symbol = dlsym(library_, name);
  if (symbol == nullptr) {
    throw std::runtime_error(absl::StrCat("this NCCL has no ", name));
  }
  return symbol;
}

void DirectNccl::ThrowIfError(ncclResult_t result, const char* function) const {
  if (result == ncclSuccess) return;
  throw std::runtime_error(absl::StrCat(
      function, " failed: ", COTERIE_NCCL_FUNCTION(ncclGetErrorString)(result),
      " (ranks that share a GPU need NCCL 2.32; NCCL_DEBUG=WARN says more)"));
}

}  // namespace coterie::bench
