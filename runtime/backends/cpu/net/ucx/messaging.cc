// Configures UCX, and manages a worker and its endpoints.
#include "runtime/backends/cpu/net/ucx/messaging.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/deadline.h"
#include "runtime/base/per_process.h"
#include "runtime/base/status_macros.h"
#include "runtime/base/thread_task.h"

namespace coterie::ucx {
namespace {

constexpr unsigned kMessageId = 0;

struct Contexts {
  std::mutex mutex;
  // By library and devices. A context opens no socket, so it is kept.
  std::map<std::pair<const Library*, std::string>, Context*> all;
  std::atomic<int> num_workers = 0;
};

// Unlike Contexts::num_workers, a forked child inherits this count.
std::atomic<int> num_workers_in_memory = 0;

// See Messaging::Handshake. With a transport for GPU memory, which UCX_TLS may
// bring in, UCX 1.13 sends nothing without wireup.
bool NeedsHandshakes(const Library& library) {
  if (library.minor_version >= 14) return false;
  const char* transports = std::getenv("UCX_TLS");
  return transports == nullptr || absl::string_view(transports) == "tcp";
}

absl::Status Configure(const Library& library, const std::string& devices,
                       Config* config) {
  const auto set = [&](const std::string& name, const std::string& value) {
    return library.Check(
        library.ucp_config_modify(config, name.c_str(), value.c_str()),
        absl::StrCat("set ", name, " to ", value));
  };
  // Before 1.17, a transport's settings have no prefix here.
  const std::string tcp = library.minor_version >= 17 ? "TCP_" : "";
  if (!devices.empty()) COTERIE_RETURN_IF_ERROR(set("NET_DEVICES", devices));
  if (NeedsHandshakes(library))
    COTERIE_RETURN_IF_ERROR(set("RESOLVE_REMOTE_EP_ID", "off"));
  // Coterie has shared memory of its own, and frames are never on a GPU.
  if (std::getenv("UCX_TLS") == nullptr) {
    COTERIE_RETURN_IF_ERROR(set("TLS", "^sm,self,cuda,rocm"));
    // A build of UCX may lack some of those.
    COTERIE_RETURN_IF_ERROR(set("WARN_INVALID_CONFIG", "n"));
  }
  for (const auto& [name, value] :
       std::initializer_list<std::pair<std::string, std::string>>{
           // Messages keep their order only on one rail.
           {"MAX_EAGER_RAILS", "1"},
           {"ZCOPY_THRESH", "4k"},
           // All ranks need the same size, or UCX overruns a receive buffer.
           {tcp + "RX_SEG_SIZE",
            absl::StrCat(Messaging::kMaxMessageSize + 256)},
           // A connect that blocks would have no deadline.
           {tcp + "CONN_NB", "y"},
           // A link may be down for as long as the clique's timeout allows.
           {tcp + "KEEPIDLE", "inf"}}) {
    COTERIE_RETURN_IF_ERROR(set(name, value));
  }
  return absl::OkStatus();
}

absl::StatusOr<Context*> FindContext(const Library& library,
                                     const std::string& devices) {
  Contexts& contexts = PerProcess<Contexts>();
  const std::scoped_lock lock(contexts.mutex);
  if (num_workers_in_memory != contexts.num_workers) {
    return absl::FailedPreconditionError(
        "this process was forked from one that had a clique across machines, "
        "and UCX does not work in such a process; start it with spawn or exec");
  }
  Context*& context = contexts.all[{&library, devices}];
  if (context != nullptr) return context;

  Config* config = nullptr;
  COTERIE_RETURN_IF_ERROR(library.Check(
      library.ucp_config_read(nullptr, nullptr, &config), "read its settings"));
  const absl::Cleanup release = [&] { library.ucp_config_release(config); };
  COTERIE_RETURN_IF_ERROR(Configure(library, devices, config));
  const ContextParams params = {
      .field_mask =
          ContextParams::kFeatures | ContextParams::kIsSharedByThreads,
      .features =
          ContextParams::kFeatureActiveMessages | ContextParams::kFeatureWakeup,
      .is_shared_by_threads = 1};
  COTERIE_RETURN_IF_ERROR(
      library.Check(library.ucp_init_version(1, Library::kOldestMinorVersion,
                                             &params, config, &context),
                    devices.empty() ? "start" : "start on " + devices));
  return context;
}

void CountWorkers(int change) {
  Contexts& contexts = PerProcess<Contexts>();
  const std::scoped_lock lock(contexts.mutex);
  contexts.num_workers += change;
  num_workers_in_memory += change;
}

}  // namespace

// UCX starts a thread of its own, which inherits its creator's signal mask. So
// the worker is created on one of the plugin's threads, which block signals.
absl::StatusOr<std::unique_ptr<Messaging>> Messaging::Open(
    const std::string& library_path, const std::string& devices, int num_peers,
    Listener& listener) {
  std::unique_ptr<Messaging> self(new Messaging(num_peers, listener));
  COTERIE_ASSIGN_OR_RETURN(auto creation,
                           ThreadTask<absl::Status>::Start("coterie-ucx", [&] {
                             return self->CreateWorker(library_path, devices);
                           }));
  COTERIE_RETURN_IF_ERROR(creation.TakeResult());
  return self;
}

absl::Status Messaging::CreateWorker(const std::string& library_path,
                                     const std::string& devices) {
  COTERIE_ASSIGN_OR_RETURN(library_, Library::Load(library_path));
  const Library& ucx = *library_;
  COTERIE_ASSIGN_OR_RETURN(Context* const context, FindContext(ucx, devices));
  const WorkerParams params = {.field_mask = WorkerParams::kThreadMode,
                               .thread_mode = WorkerParams::kOneThreadAtATime};
  COTERIE_RETURN_IF_ERROR(ucx.Check(
      ucx.ucp_worker_create(context, &params, &worker_), "create a worker"));
  CountWorkers(1);

  const HandlerParams handler = {
      .field_mask = HandlerParams::kAllFields,
      .id = kMessageId,
      .flags = HandlerParams::kWholeMessages,
      .on_message =
          [](void* listener, const void*, size_t, void* data, size_t size,
             const ReceiveInfo* info) {
            // No rank sends by rendezvous. Returning kOk drops such a message.
            if ((info->attributes & ReceiveInfo::kIsRendezvous) == 0) {
              static_cast<Listener*>(listener)->OnMessage(
                  static_cast<std::byte*>(data), size);
            }
            return Status::kOk;
          },
      .argument = &listener_};
  COTERIE_RETURN_IF_ERROR(
      ucx.Check(ucx.ucp_worker_set_am_recv_handler(worker_, &handler),
                "receive active messages"));
  COTERIE_RETURN_IF_ERROR(ucx.Check(
      ucx.ucp_worker_get_efd(worker_, &descriptor_), "wait for events"));
  void* address = nullptr;
  size_t size = 0;
  COTERIE_RETURN_IF_ERROR(
      ucx.Check(ucx.ucp_worker_get_address(worker_, &address, &size),
                "give its address"));
  address_.assign(static_cast<char*>(address), size);
  ucx.ucp_worker_release_address(worker_, address);
  return absl::OkStatus();
}

Messaging::~Messaging() {
  if (worker_ == nullptr) return;
  // A wireup request that may still come must find its endpoint.
  for (int peer = 0; peer < std::ssize(endpoints_); ++peer) {
    if (!handshakes_.contains(peer)) Disconnect(peer);
  }
  handshakes_.clear();
  // Closing by force waits for no peer, so the limit is only a safeguard.
  for (const Deadline deadline(std::chrono::seconds(1));
       num_closing_ > 0 && !deadline.HasPassed();)
    Progress();
  library_->ucp_worker_destroy(worker_);
  CountWorkers(-1);
}

absl::Status Messaging::Connect(int peer, const std::string& address) {
  const EndpointParams params = {
      .field_mask = EndpointParams::kAddress | EndpointParams::kErrorMode |
                    EndpointParams::kErrorHandler,
      .address = address.data(),
      .error_mode = EndpointParams::kReportPeerFailure,
      .on_error =
          [](void* argument, Endpoint* endpoint, Status) {
            auto& self = *static_cast<Messaging*>(argument);
            const auto found = std::ranges::find(self.endpoints_, endpoint);
            if (found != self.endpoints_.end())
              self.listener_.OnBroken(found - self.endpoints_.begin());
          },
      .argument = this};
  if (NeedsHandshakes(*library_)) handshakes_.try_emplace(peer);
  return library_->Check(
      library_->ucp_ep_create(worker_, &params, &endpoints_[peer]),
      "connect to " + FormatRanks({peer}));
}

void Messaging::Disconnect(int peer) {
  if (const auto ended = handshakes_.extract(peer)) {
    for (const auto& message : ended.mapped().held)
      listener_.OnSent(message.state);
  }
  Endpoint* const endpoint = std::exchange(endpoints_[peer], nullptr);
  if (endpoint == nullptr) return;
  const RequestParams params = {
      .field_mask = RequestParams::kFlags | RequestParams::kCallback |
                    RequestParams::kArgument,
      .flags = RequestParams::kCloseByForce,
      .on_done =
          [](void* request, Status, void* argument) {
            auto& self = *static_cast<Messaging*>(argument);
            --self.num_closing_;
            self.library_->ucp_request_free(request);
          },
      .argument = this};
  if (IsRequest(library_->ucp_ep_close_nbx(endpoint, &params))) ++num_closing_;
}

void Messaging::NoteEarlyMessage(int peer) {
  if (NeedsHandshakes(*library_)) ++handshakes_[peer].num_received;
}

bool Messaging::Progress() {
  bool has_moved = library_->ucp_worker_progress(worker_) != 0;
  for (auto each = handshakes_.begin(); each != handshakes_.end();) {
    auto& [peer, handshake] = *each;
    has_moved |= SendHeld(peer, handshake);
    const bool is_over =
        handshake.has_begun_wireup && handshake.num_received == 2;
    each = is_over ? handshakes_.erase(each) : std::next(each);
  }
  return has_moved;
}

void Messaging::Send(int peer, const std::byte* data, size_t size,
                     SendState& state) {
  state.sender = this;
  if (const auto found = handshakes_.find(peer); found != handshakes_.end()) {
    found->second.held.push_back({data, size, &state});
    SendHeld(peer, found->second);
  } else {
    TrySend(peer, {data, size, &state}, /*mode=*/0);
  }
}

// Wireup begins as early as it may, while no data can delay its reply.
bool Messaging::SendHeld(int peer, Handshake& handshake) {
  auto& held = handshake.held;
  const size_t num_held = held.size();
  if (!held.empty() && !handshake.has_greeted &&
      TrySend(peer, held.front(), RequestParams::kOnlyAtOnce)) {
    handshake.has_greeted = true;
    held.erase(held.begin());
  }
  if (handshake.has_greeted && handshake.num_received > 0) {
    for (const auto& message : std::exchange(held, {})) {
      const bool is_first = !std::exchange(handshake.has_begun_wireup, true);
      TrySend(peer, message, is_first ? RequestParams::kNeverAtOnce : 0);
    }
  }
  return held.size() != num_held;
}

// A send fails only with its connection, so its status is not needed.
bool Messaging::TrySend(int peer, const Handshake::Held& message,
                        uint32_t mode) {
  const RequestParams params = {
      .field_mask = RequestParams::kFlags | RequestParams::kCallback |
                    RequestParams::kArgument | RequestParams::kMemoryType |
                    mode,
      .flags = RequestParams::kSendEagerly,
      .on_done =
          [](void* request, Status, void* cookie) {
            const Messaging& self = *static_cast<SendState*>(cookie)->sender;
            self.library_->ucp_request_free(request);
            self.listener_.OnSent(cookie);
          },
      .argument = message.state};
  void* const result =
      library_->ucp_am_send_nbx(endpoints_[peer], kMessageId, nullptr, 0,
                                message.data, message.size, &params);
  if (IsRequest(result)) return true;
  if (mode == RequestParams::kOnlyAtOnce &&
      StatusOf(result) == Status::kNoResource)
    return false;
  listener_.OnSent(message.state);
  if (result != nullptr) listener_.OnBroken(peer);
  return true;
}

}  // namespace coterie::ucx
