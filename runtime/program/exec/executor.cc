// The steps of one run: acquire the cliques, bind, execute and finish.
#include "runtime/program/exec/executor.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "runtime/base/blame.h"
#include "runtime/base/profile_range.h"
#include "runtime/base/status_macros.h"
#include "runtime/fault/failure_relay.h"
#include "runtime/program/exec/async_thunks.h"

namespace coterie {
namespace {

constexpr uintptr_t kBufferAlignment = 16;

// Validates the buffers, and trims each to the size of its allocation, because
// the ranks must register equal sizes.
absl::Status CheckBuffers(absl::Span<const uint64_t> sizes,
                          std::vector<MemoryRange>& buffers) {
  const auto refuse = [](size_t index, const auto&... parts) {
    return absl::InvalidArgumentError(
        absl::StrCat("buffers[", index, "]", parts...));
  };
  std::vector<std::pair<uintptr_t, size_t>> by_address;
  for (size_t i = 0; i < sizes.size(); ++i) {
    MemoryRange& buffer = buffers[i];
    if (buffer.size < sizes[i])
      return refuse(i, ".size is ", buffer.size, ", but the allocation has ",
                    sizes[i], " bytes");
    buffer.size = sizes[i];
    if (buffer.size == 0) continue;
    const auto address = reinterpret_cast<uintptr_t>(buffer.data);
    if (address == 0) return refuse(i, ".data is null");
    if (address % kBufferAlignment != 0)
      return refuse(i, ".data is not aligned to ", kBufferAlignment, " bytes");
    if (address + buffer.size < address)
      return refuse(i, " runs past the end of the address space");
    by_address.emplace_back(address, i);
  }
  std::ranges::sort(by_address);
  for (size_t i = 1; i < by_address.size(); ++i) {
    const auto [address, lower] = by_address[i - 1];
    if (address + sizes[lower] > by_address[i].first)
      return refuse(by_address[i].second, " overlaps buffers[", lower, "]");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(
    std::shared_ptr<CliqueCache> cache, std::shared_ptr<const Program> program,
    ExecutorPlan plan) {
  Backend& backend = *cache->environment().backend;
  std::unique_ptr<Executor> executor(new Executor);
  executor->cache_ = std::move(cache);
  executor->program_ = std::move(program);
  Schedule& schedule = executor->schedule_;
  COTERIE_ASSIGN_OR_RETURN(schedule, Schedule::Create(*executor->program_, plan,
                                                      backend.max_ranks()));
  for (const std::unique_ptr<Thunk>& thunk : schedule.thunks) {
    if (thunk->binding() != nullptr)
      executor->thunks_by_binding_[thunk->binding()].push_back(thunk.get());
  }
  COTERIE_ASSIGN_OR_RETURN(
      executor->queue_,
      backend.CreateQueue(plan.device_ordinal, schedule.num_marks));

  if (schedule.num_marks != 0 && plan.side_stream == nullptr &&
      plan.side_cuda_stream == nullptr) {
    COTERIE_ASSIGN_OR_RETURN(plan.side_stream,
                             backend.CreateStream(plan.device_ordinal));
  }
  executor->side_stream_ = {plan.side_stream.get(), plan.side_cuda_stream};
  executor->held_side_stream_ = std::move(plan.side_stream);
  COTERIE_RETURN_IF_ERROR(
      Annotate(executor->queue_->CheckTarget(executor->side_stream_,
                                             /*wants_event=*/false),
               "as a launch, the side stream would be refused"));
  executor->participant_ = {.local_devices = std::move(plan.local_devices),
                            .device = plan.device,
                            .device_ordinal = plan.device_ordinal,
                            .requests = std::move(schedule.requests),
                            .waits_for_locks = true};
  return executor;
}

absl::Status Executor::Run(Request request) {
  if (is_running_.test_and_set(std::memory_order_acquire))
    return absl::FailedPreconditionError("another call is using the executor");
  const absl::Cleanup leave = [&] {
    is_running_.clear(std::memory_order_release);
  };
  COTERIE_RETURN_IF_ERROR(
      CheckBuffers(program_->message().allocation_sizes(), request.buffers));
  COTERIE_RETURN_IF_ERROR(
      queue_->CheckTarget(request.target, request.event != nullptr));

  participant_.run_id = request.run_id;
  COTERIE_ASSIGN_OR_RETURN(const auto locked, cache_->Acquire(participant_));
  std::vector<std::shared_ptr<Clique>> cliques;
  cliques.reserve(schedule_.bindings.size());
  std::vector<std::shared_ptr<FaultHandler>> faults;
  faults.reserve(schedule_.bindings.size());
  for (const std::unique_ptr<CliqueBinding>& binding : schedule_.bindings) {
    cliques.push_back(locked->at(binding->key()));
    faults.push_back(cliques.back()->faults().shared_from_this());
  }
  std::shared_ptr<FailureRelay> relay;
  if (faults.size() > 1)
    relay = std::make_shared<FailureRelay>(faults, participant_.device);
  const auto health = std::make_shared<const RunHealth>(
      participant_.device, std::move(cliques), cache_->environment().logger);
  const RunContext run = {request.buffers, request.target, side_stream_,
                          *queue_, health};

  absl::Status status = Initialize(*locked, run);
  if (!status.ok()) status = health->Fail(status);
  // No local device launches until all have bound. Binding allocates, maps and
  // frees memory, and the driver may hold those calls up until kernels on any
  // GPU of the process have ended. A kernel that was waiting for the binding
  // device would never end. XLA's counterpart is RendezvousAfterInitialization.
  if (schedule_.may_bind)
    status.Update(cache_->AwaitLocalDevices(participant_));
  if (status.ok()) status = Execute(request, run);
  if (status.ok() && relay != nullptr) status = KeepForWork(relay, run);
  if (status.ok()) status = Finish(run, request.event);
  if (status.ok()) return status;
  status = health->Fail(status);
  Abandon(run);
  return NameDevicesAtFault(status);
}

absl::Status Executor::Initialize(const LockedCliques& cliques,
                                  const RunContext& run) {
  std::vector<CliqueBinding*> stale;
  for (const std::unique_ptr<CliqueBinding>& binding : schedule_.bindings) {
    COTERIE_ASSIGN_OR_RETURN(
        const bool is_stale,
        binding->Attach(cliques.at(binding->key()), run.buffers));
    if (is_stale) stale.push_back(binding.get());
  }
  // Unbind all before binding any, so that scarce resources such as multicast
  // slots can be reused.
  for (CliqueBinding* binding : stale) binding->Unbind();
  for (CliqueBinding* binding : stale)
    COTERIE_RETURN_IF_ERROR(Bind(*binding, run));
  return absl::OkStatus();
}

absl::Status Executor::Bind(CliqueBinding& binding, const RunContext& run) {
  const std::vector<Thunk*>& thunks = thunks_by_binding_[&binding];
  for (Thunk* thunk : thunks)
    COTERIE_RETURN_IF_ERROR(thunk->AttributeFailure(thunk->Prepare(run)));
  COTERIE_RETURN_IF_ERROR(binding.Bind(run.buffers));
  for (Thunk* thunk : thunks)
    COTERIE_RETURN_IF_ERROR(thunk->AttributeFailure(thunk->Initialize(run)));
  return absl::OkStatus();
}

absl::Status Executor::Execute(const Request& request, const RunContext& run) {
  for (size_t index = 0; index < schedule_.thunks.size(); ++index) {
    if (request.before_thunk) request.before_thunk(index);
    Thunk& thunk = *schedule_.thunks[index];
    const ProfileRange range([&] { return thunk.name(); });
    const absl::Status status = thunk.Execute(run);
    if (!status.ok()) return thunk.AttributeFailure(status);
  }
  if (request.before_thunk) request.before_thunk(schedule_.thunks.size());
  return absl::OkStatus();
}

// Keeps `resource` alive until the run's work has ended or, during a capture,
// until the graph is destroyed.
absl::Status Executor::KeepForWork(const Resource& resource,
                                   const RunContext& run) {
  const bool is_capturing =
      !queue_->CheckTarget(run.main_stream, /*wants_event=*/true).ok();
  if (is_capturing) {
    return schedule_.bindings[0]->rank().SubmitThunk(
        {}, {resource}, [](BatchBuilder&) { return absl::OkStatus(); },
        run.main_stream, nullptr);
  }
  for (const std::unique_ptr<CliqueBinding>& binding : schedule_.bindings)
    binding->rank().communicator().reclaimer().Retire(resource);
  return absl::OkStatus();
}

absl::Status Executor::Finish(const RunContext& run,
                              std::shared_ptr<Event>* event) {
  std::vector<std::shared_ptr<Event>> ends;
  for (const std::unique_ptr<CliqueBinding>& binding : schedule_.bindings)
    COTERIE_RETURN_IF_ERROR(binding->EndRun(
        run.main_stream, event != nullptr ? &ends.emplace_back() : nullptr));
  if (event == nullptr) return absl::OkStatus();
  const auto outcome = [token = run.health->token(), ends = std::move(ends)] {
    absl::Status status = token->status();
    // These events are earlier on the same stream, so Await does not block.
    for (const std::shared_ptr<Event>& end : ends)
      status.Update(*end->Await(kForever));
    return NameDevicesAtFault(status);
  };
  COTERIE_ASSIGN_OR_RETURN(*event, queue_->Finish(outcome, run.main_stream));
  return absl::OkStatus();
}

// Cleans up after a failed run. The main stream is made to wait for the side
// stream, because the caller waits only for the main stream before it frees its
// buffers. An event keeps the bindings' resources alive for the callbacks'
// kernels, because a failed clique refuses the launch that normally does so.
void Executor::Abandon(const RunContext& run) {
  if (schedule_.num_marks != 0 && queue_->Mark(kForkMark, run.side_stream).ok())
    queue_->AwaitMark(kForkMark, run.main_stream).IgnoreError();
  Resources in_use;
  for (const std::unique_ptr<CliqueBinding>& binding : schedule_.bindings)
    in_use.insert(in_use.end(), binding->resources().begin(),
                  binding->resources().end());
  if (in_use.empty() ||
      !queue_->CheckTarget(run.main_stream, /*wants_event=*/true).ok())
    return;
  if (const auto end = queue_->Finish(absl::OkStatus, run.main_stream);
      end.ok())
    (*end)->OnReady([in_use](const absl::Status&) {}).IgnoreError();
}

}  // namespace coterie
