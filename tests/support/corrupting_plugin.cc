// A plugin that passes calls on to the real one, at WRAPPED_PLUGIN, and adds
// the fault that PLUGIN_FAULT names. These are for the `host` backend, without
// streams:
//
//   flip           rank 1's all-reduce gets one wrong bit, in its last element
//   skip           every call on f32 succeeds without doing anything
//   stale          all-reduces after a thread's first do nothing
//   fail           rank 1's all-reduce returns INTERNAL
//   misplace       a program runs with its first two buffers swapped
//   die            rank 1's all-reduce kills its process
//   exit           rank 1's all-reduce exits with status 0
//   hang           rank 1's all-reduce never returns
//   hang_all       no rank's all-reduce returns
//   dawdle         a thread's first all-reduce starts 7 s late
//   substitute     `last_algorithm` is one_shot, whatever has been forced
//   no_cancel      Clique_Cancel does nothing
//
// These are for the GPU backends:
//
//   uncaptured     all-reduces are left out of graphs
//   slow           each all-reduce in a graph is made 40 times
#include <dlfcn.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "coterie/coterie.h"
#include "coterie/loader.h"

namespace {

const Coterie_Api& Real() {
  static const Coterie_Api* const api = [] {
    std::array<char, 1024> message{};
    const Coterie_Api* loaded = Coterie_Load(std::getenv("WRAPPED_PLUGIN"),
                                             message.data(), message.size());
    if (loaded == nullptr) {
      std::fprintf(stderr, "%s\n", message.data());
      std::abort();
    }
    return loaded;
  }();
  return *api;
}

bool FaultIs(std::string_view name) {
  const char* fault = std::getenv("PLUGIN_FAULT");
  return fault != nullptr && name == fault;
}

Coterie_Error* MakeError(Coterie_Code code) {
  Coterie_Error_Create_Args args = {COTERIE_ARGS(Error_Create), .code = code,
                                    .message = "an injected fault"};
  Real().Error_Create(&args);
  return args.error;
}

int RankOf(Coterie_Communicator* communicator) {
  Coterie_Communicator_GetInfo_Args args = {COTERIE_ARGS(Communicator_GetInfo),
                                            .communicator = communicator};
  Real().Communicator_GetInfo(&args);
  return args.rank;
}

// Other types get through, so that a benchmark can still exchange its figures.
template <auto kEntry, typename Args>
Coterie_Error* Skippable(Args* args) {
  if (FaultIs("skip") && args->element_type == COTERIE_TYPE_F32) return nullptr;
  return (Real().*kEntry)(args);
}

bool IsCapturing(void* cuda_stream) {
  if (cuda_stream == nullptr) return false;
  static auto* const query =
      reinterpret_cast<int (*)(void*, int*, void*, void*, void*, void*, void*)>(
          dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuStreamGetCaptureInfo_v3"));
  int status = 0;
  return query(cuda_stream, &status, nullptr, nullptr, nullptr, nullptr,
               nullptr) == 0 &&
         status != 0;
}

Coterie_Error* AllReduce(Coterie_Communicator_AllReduce_Args* args) {
  thread_local bool called_before = false;
  if (FaultIs("stale") && std::exchange(called_before, true)) return nullptr;
  const bool chosen = RankOf(args->communicator) == 1;
  if (chosen && FaultIs("fail")) return MakeError(COTERIE_CODE_INTERNAL);
  if (chosen && FaultIs("die")) std::raise(SIGKILL);
  if (chosen && FaultIs("exit")) std::_Exit(0);
  while ((chosen && FaultIs("hang")) || FaultIs("hang_all"))
    std::this_thread::sleep_for(std::chrono::hours(1));
  if (FaultIs("dawdle") && !std::exchange(called_before, true))
    std::this_thread::sleep_for(std::chrono::seconds(7));
  void* stream = args->launch.cuda_stream;
  if (FaultIs("uncaptured") && IsCapturing(stream)) return nullptr;
  for (int i = 1; i < 40 && FaultIs("slow") && IsCapturing(stream); ++i) {
    if (Coterie_Error* error = Real().Communicator_AllReduce(args))
      return error;
  }
  Coterie_Error* error = Skippable<&Coterie_Api::Communicator_AllReduce>(args);
  if (chosen && FaultIs("flip")) {
    static_cast<uint8_t*>(args->recv.data)[args->recv.size - 1] ^= 1U;
  }
  return error;
}

Coterie_Error* RunProgram(Coterie_Executor_Run_Args* args) {
  std::vector<Coterie_Buffer> buffers(args->buffers,
                                      args->buffers + args->num_buffers);
  if (FaultIs("misplace")) std::swap(buffers.at(0), buffers.at(1));
  Coterie_Executor_Run_Args changed = *args;
  changed.buffers = buffers.data();
  return Real().Executor_Run(&changed);
}

Coterie_Error* GetCommunicatorInfo(Coterie_Communicator_GetInfo_Args* args) {
  Coterie_Error* error = Real().Communicator_GetInfo(args);
  if (FaultIs("substitute")) args->last_algorithm = "host/one_shot";
  return error;
}

Coterie_Error* CancelClique(Coterie_Clique_Cancel_Args* args) {
  return FaultIs("no_cancel") ? nullptr : Real().Clique_Cancel(args);
}

Coterie_Api MakeTable() {
  using Api = Coterie_Api;
  Api api = Real();
  api.Communicator_AllReduce = AllReduce;
  api.Communicator_Broadcast = Skippable<&Api::Communicator_Broadcast>;
  api.Communicator_ReduceScatter = Skippable<&Api::Communicator_ReduceScatter>;
  api.Communicator_AllGather = Skippable<&Api::Communicator_AllGather>;
  api.Communicator_AllToAll = Skippable<&Api::Communicator_AllToAll>;
  api.Communicator_Permute = Skippable<&Api::Communicator_Permute>;
  api.Communicator_Send = Skippable<&Api::Communicator_Send>;
  api.Communicator_Recv = Skippable<&Api::Communicator_Recv>;
  api.Communicator_Reduce = Skippable<&Api::Communicator_Reduce>;
  api.Communicator_AllGatherV = Skippable<&Api::Communicator_AllGatherV>;
  api.Communicator_ReduceScatterV =
      Skippable<&Api::Communicator_ReduceScatterV>;
  api.Communicator_AllToAllV = Skippable<&Api::Communicator_AllToAllV>;
  api.Communicator_Gather = Skippable<&Api::Communicator_Gather>;
  api.Communicator_Scatter = Skippable<&Api::Communicator_Scatter>;
  api.Executor_Run = RunProgram;
  api.Communicator_GetInfo = GetCommunicatorInfo;
  api.Clique_Cancel = CancelClique;
  return api;
}

}  // namespace

const Coterie_Api* GetCoterieApi() {
  static const Coterie_Api api = MakeTable();
  return &api;
}
