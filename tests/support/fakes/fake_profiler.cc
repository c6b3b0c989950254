// With NVTX_INJECTION64_PATH naming this library, NVTX ranges go to standard
// error.
#include <cstdio>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

namespace {

int Push(const char* name) {
  return std::fprintf(stderr, "push %s\n", name) < 0 ? -1 : 0;
}

int Pop() { return std::fprintf(stderr, "pop\n") < 0 ? -1 : 0; }

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(
      get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable functions = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions,
                                        &size) == 0)
    return 0;
  *functions[NVTX_CBID_CORE_RangePushA] =
      reinterpret_cast<NvtxFunctionPointer>(Push);
  *functions[NVTX_CBID_CORE_RangePop] =
      reinterpret_cast<NvtxFunctionPointer>(Pop);
  return 1;
}
