// Loads the CUDA driver with dlopen, and turns its errors into exceptions.
#include "clients/common/cuda_driver.h"

#include <dlfcn.h>

#include <string>

#include "coterie/coterie.hpp"

namespace coterie::client {

void* FindCudaSymbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(COTERIE_CODE_UNAVAILABLE, "cannot load libcuda.so.1");
  }
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) {
    throw Error(COTERIE_CODE_UNAVAILABLE,
                std::string("the CUDA driver has no ") + name);
  }
  return symbol;
}

void ThrowIfCudaError(CUresult result, const char* function) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  COTERIE_CU_FUNCTION(cuGetErrorName)(result, &name);
  throw Error(
      result == CUDA_ERROR_OUT_OF_MEMORY ? COTERIE_CODE_RESOURCE_EXHAUSTED
                                         : COTERIE_CODE_INTERNAL,
      std::string(function) +
          " failed: " + (name != nullptr ? name : std::to_string(result)));
}

}  // namespace coterie::client
