// The adapters of Coterie_Client. Client_AcquireCliques is in clique_lock.cc.
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "plugin/adapters.h"
#include "plugin/callback_store.h"
#include "runtime/client/catalog.h"

namespace coterie::plugin {
namespace {

static_assert(COTERIE_LOG_ERROR == static_cast<int>(LogLevel::kError) &&
              COTERIE_LOG_DEBUG == static_cast<int>(LogLevel::kDebug));

absl::StatusOr<std::vector<NamedValue>> OptionsOf(
    const Coterie_Client_Create_Args& args) {
  constexpr size_t kMostOptions = 1024;
  COTERIE_RETURN_IF_ERROR(
      CheckCount("num_options", args.num_options, kMostOptions));
  COTERIE_ASSIGN_OR_RETURN(
      const auto given, CheckList("options", args.options, args.num_options));
  std::vector<NamedValue> options;
  for (const Coterie_Option& option : given) {
    if (option.name == nullptr || option.value == nullptr) {
      return NullError(absl::StrCat("options[", options.size(), "].",
                                    option.name == nullptr ? "name" : "value")
                           .c_str());
    }
    options.push_back({option.name, option.value});
  }
  return options;
}

Logger::Sink SinkOf(const Coterie_Client_Create_Args& args) {
  if (args.log == nullptr) return nullptr;
  return [log = args.log, user_arg = args.log_user_arg](
             LogLevel level, const std::string& message) {
    log(static_cast<Coterie_LogLevel>(level), message.c_str(), user_arg);
  };
}

FailureCallback FailureCallbackOf(const Coterie_Client_Create_Args& args) {
  if (!COTERIE_HAS_FIELD(args, on_failure_user_arg) ||
      args.on_failure == nullptr) {
    return nullptr;
  }
  return [on_failure = args.on_failure,
          user_arg = args.on_failure_user_arg](const FailedWork& work) {
    Coterie_Error* error = ToError(work.cause);
    Coterie_Failure_Args failure = {
        .struct_size = Coterie_Failure_Args_STRUCT_SIZE,
        .user_arg = user_arg,
        .error = error,
        .clique_id = work.clique_id.c_str(),
        .origin_id = work.origin_id.c_str(),
        .rank = work.rank,
        .device = work.device,
        .is_repeat = work.is_repeat};
    on_failure(&failure);
    TakeError(error).IgnoreError();
  };
}

WaitCallback WaitCallbackOf(const Coterie_Client_Create_Args& args) {
  if (!COTERIE_HAS_FIELD(args, on_wait_user_arg)) return {};
  return {args.on_wait, args.on_wait_user_arg};
}

}  // namespace

absl::Status Client_Create(Coterie_Client_Create_Args& args) {
  COTERIE_ASSIGN_OR_RETURN(const auto options, OptionsOf(args));
  std::unique_ptr<Store> store;
  if (args.store != nullptr) {
    COTERIE_ASSIGN_OR_RETURN(store, WrapStore(args.store));
  }
  COTERIE_ASSIGN_OR_RETURN(
      Client client,
      Client::Create(options, std::move(store), SinkOf(args),
                     FailureCallbackOf(args), WaitCallbackOf(args)));
  args.client = new Coterie_Client{std::move(client)};
  return absl::OkStatus();
}

absl::Status Client_Destroy(Coterie_Client_Destroy_Args& args) {
  return DestroyHandle(args.client);
}

absl::Status Client_GetInfo(Coterie_Client_GetInfo_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  const Client& client = args.client->client;
  args.plugin_version = COTERIE_PLUGIN_VERSION;
  args.backend = NameOf(client.options().backend);
  args.num_devices = client.num_devices();
  args.timeout_ms =
      std::chrono::round<std::chrono::milliseconds>(client.options().timeout)
          .count();
  return absl::OkStatus();
}

absl::Status Client_GetCapabilities(Coterie_Client_GetCapabilities_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  Coterie_Client& handle = *args.client;
  std::call_once(handle.capabilities_once, [&] {
    handle.capabilities = SurveyMachine(handle.client.options());
    handle.capabilities_view = ToC(handle.capabilities);
  });
  args.capabilities = handle.capabilities_view.data();
  args.num_capabilities = handle.capabilities_view.size();
  return absl::OkStatus();
}

absl::Status Client_Cancel(Coterie_Client_Cancel_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  args.client->client.Cancel();
  return absl::OkStatus();
}

absl::Status Client_UpdateTaskStates(
    Coterie_Client_UpdateTaskStates_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  COTERIE_RETURN_IF_ERROR(CheckCount("num_tasks", args.num_tasks));
  COTERIE_ASSIGN_OR_RETURN(const auto given,
                           CheckList("tasks", args.tasks, args.num_tasks));
  std::vector<TaskState> tasks;
  for (const Coterie_TaskState& task : given) {
    const std::string field = absl::StrCat("tasks[", tasks.size(), "].");
    COTERIE_RETURN_IF_ERROR(
        CheckCount(field + "num_devices", task.num_devices));
    COTERIE_ASSIGN_OR_RETURN(
        const auto devices,
        CheckList((field + "devices").c_str(), task.devices, task.num_devices));
    tasks.push_back({task.task_id,
                     task.incarnation,
                     task.is_connected,
                     {devices.begin(), devices.end()}});
  }
  return args.client->client.UpdateTaskStates(tasks);
}

}  // namespace coterie::plugin
