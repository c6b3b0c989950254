// The adapters of Coterie_Executor.
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "coterie/program_limits.h"
#include "plugin/adapters.h"
#include "runtime/base/status_macros.h"
#include "runtime/program/ir/refusal.h"

namespace coterie::plugin {
namespace {

Callback CallbackOf(const Coterie_Callback& given, int64_t device) {
  return [call = given.call, user_arg = given.user_arg,
          device](const Invocation& invocation) {
    std::vector<Coterie_Buffer> buffers;
    buffers.reserve(invocation.buffers.size());
    for (const MemoryRange& range : invocation.buffers)
      buffers.push_back({range.data, range.size});
    Coterie_Callback_Args args = {
        .struct_size = Coterie_Callback_Args_STRUCT_SIZE,
        .user_arg = user_arg,
        .thunk = {invocation.thunk_id, invocation.annotation.c_str()},
        .device = device,
        .buffers = buffers.data(),
        .num_buffers = buffers.size(),
        .cuda_stream = invocation.cuda_stream};
    return TakeError(call(&args));
  };
}

absl::StatusOr<std::map<std::string, Callback>> CallbacksOf(
    const Coterie_Executor_Create_Args& args) {
  COTERIE_ASSIGN_OR_RETURN(
      const auto given,
      CheckList("callbacks", args.callbacks, args.num_callbacks,
                COTERIE_PROGRAM_MAX_THUNKS));
  std::map<std::string, Callback> callbacks;
  for (const Coterie_Callback& each : given) {
    const std::string field = absl::StrCat("callbacks[", callbacks.size(), "]");
    if (each.name == nullptr) return Refuse(field, ".name is null");
    if (each.call == nullptr) return Refuse(field, ".call is null");
    if (!callbacks.emplace(each.name, CallbackOf(each, args.device)).second)
      return Refuse(field, ".name is that of an earlier one");
  }
  return callbacks;
}

}  // namespace

absl::Status Executor_Create(Coterie_Executor_Create_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  COTERIE_RETURN_IF_ERROR(CheckHandle("program", args.program));
  const std::shared_ptr<const Program>& program = args.program->program;
  COTERIE_ASSIGN_OR_RETURN(
      const auto local_devices,
      CheckList("local_devices", args.local_devices, args.num_local_devices,
                COTERIE_PROGRAM_MAX_DEVICES));
  ExecutorPlan plan = {
      .device = args.device,
      .device_ordinal = args.device_ordinal,
      .local_devices = {local_devices.begin(), local_devices.end()},
      .communication_id = args.communication_id,
      .side_cuda_stream = args.side_cuda_stream};
  if (local_devices.empty()) plan.local_devices = {args.device};
  COTERIE_ASSIGN_OR_RETURN(plan.callbacks, CallbacksOf(args));
  if (args.incarnations != nullptr)
    plan.incarnations.assign(
        args.incarnations,
        args.incarnations + program->assignment().devices.size());
  if (args.side_stream != nullptr) {
    if (args.side_cuda_stream != nullptr)
      return Refuse("side_stream and side_cuda_stream are both set");
    COTERIE_RETURN_IF_ERROR(CheckHandle("side_stream", args.side_stream));
    plan.side_stream = args.side_stream->stream;
  }
  COTERIE_ASSIGN_OR_RETURN(auto executor, args.client->client.CreateExecutor(
                                              program, std::move(plan)));
  args.executor = new Coterie_Executor{
      std::move(executor), args.client->client.environment().waiting};
  return absl::OkStatus();
}

absl::Status Executor_Destroy(Coterie_Executor_Destroy_Args& args) {
  return DestroyHandle(args.executor);
}

absl::Status Executor_Run(Coterie_Executor_Run_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("executor", args.executor));
  Executor& executor = *args.executor->executor;
  const size_t num_allocations =
      executor.program().message().allocation_sizes_size();
  if (args.num_buffers != num_allocations)
    return Refuse("num_buffers is ", args.num_buffers, ", but the program has ",
                  num_allocations, " allocations");
  COTERIE_ASSIGN_OR_RETURN(
      const auto buffers, CheckList("buffers", args.buffers, args.num_buffers));

  Executor::Request request = {.run_id = args.run_id};
  request.buffers.reserve(buffers.size());
  for (const Coterie_Buffer& buffer : buffers)
    request.buffers.push_back(RangeOf(buffer));
  COTERIE_RETURN_IF_ERROR(CheckLaunch(args.launch));
  request.target = TargetOf(args.launch);
  auto event = args.launch.event != nullptr
                   ? std::make_unique<Coterie_Event>(args.executor->waiting)
                   : nullptr;
  if (event != nullptr) request.event = &event->event;
  if (args.before_thunk != nullptr)
    request.before_thunk = [&](size_t index) {
      args.before_thunk(index, args.before_thunk_user_arg);
    };
  COTERIE_RETURN_IF_ERROR(executor.Run(std::move(request)));
  if (event != nullptr) *args.launch.event = event.release();
  return absl::OkStatus();
}

}  // namespace coterie::plugin
