// Enqueues each launch: kernels that record its calls, then NCCL's work, then
// the epilogue that checks the outcome. Also watches launches for failure.
#include "runtime/backends/gpu/nccl/nccl_transport.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "runtime/backends/gpu/common/gpu_stream.h"
#include "runtime/backends/gpu/common/shared_gpu/shared_gpu.h"
#include "runtime/backends/gpu/common/stream_pool.h"
#include "runtime/backends/gpu/nccl/native_calls.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/collective/call_errors.h"

namespace coterie::nccl {
bool IsBackedByPeer(const CliqueSetup& setup) {
  const auto peer = std::ranges::find(setup.paths, "peer", &Capability::name);
  return peer != setup.paths.end() && peer->is_available &&
         setup.options.algorithm != "nccl" &&
         setup.topology->WorstLink() >= LinkKind::kNvlink;
}

absl::Status SlowConnectionError(Duration timeout) {
  return absl::DeadlineExceededError("NCCL did not connect within " +
                                     ToString(timeout));
}

absl::StatusOr<std::unique_ptr<NcclTransport>> NcclTransport::Create(
    const Library& library, const gpu::TransportSetup& setup,
    size_t local_index, std::shared_ptr<MachineState> machine) {
  const BootstrapGroup& bootstrap = setup.clique.bootstrap;
  cuda::Device& device = *setup.devices[local_index];
  const int rank = bootstrap.local_ranks()[local_index];
  const int num_ranks = bootstrap.num_ranks();
  COTERIE_ASSIGN_OR_RETURN(auto ordered,
                           OrderedReduction::Create(device, rank, num_ranks));
  // Where ranks share a CUDA context, the driver could make a launch that maps
  // memory wait for another rank's kernel, which is waiting for that launch.
  const bool shares_gpu =
      gpu::SharedGpu::ForRank(setup.clique, rank) != nullptr;
  if (shares_gpu && !IsBackedByPeer(setup.clique))
    COTERIE_RETURN_IF_ERROR(ordered.ReserveAllScratch());
  COTERIE_ASSIGN_OR_RETURN(auto word, cuda::MakePinned<uint32_t>(device));
  std::unique_ptr<NcclTransport> transport(
      new NcclTransport(library, device, rank, setup.clique, std::move(ordered),
                        std::move(word), std::move(machine)));
  if (shares_gpu || !bootstrap.IsOnOneMachine())
    transport->comm_->DrainBeforeFreeing(setup.launch_ends[local_index]);
  COTERIE_ASSIGN_OR_RETURN(transport->words_, TakeDeviceWords(device));
  COTERIE_ASSIGN_OR_RETURN(
      transport->epilogue_,
      LaunchEpilogue::Create(setup, local_index, *transport->machine_,
                             transport->watchdog_.word()));
  if (!setup.clique.options.check_calls || num_ranks == 1) return transport;
  transport->signatures_.reserve(Batch::kUsualSize);
  COTERIE_ASSIGN_OR_RETURN(
      transport->checker_,
      CallChecker::Create(device, rank, num_ranks, *transport->machine_,
                          !bootstrap.IsOnOneMachine(),
                          transport->epilogue_->counters()));
  if (!bootstrap.IsOnOneMachine()) {
    transport->call_readers_->Set(rank, [self = transport.get()] {
      return self->checker_->ReadOwnCalls(*self->thunk_names_,
                                          self->watchdog_.running_launch());
    });
  }
  return transport;
}

NcclTransport::NcclTransport(const Library& library, const cuda::Device& device,
                             int rank, const CliqueSetup& setup,
                             OrderedReduction ordered,
                             cuda::Pinned<uint32_t> word,
                             std::shared_ptr<MachineState> machine)
    : device_(device),
      rank_(rank),
      num_ranks_(setup.bootstrap.num_ranks()),
      connect_timeout_(setup.timeout().get()),
      is_reproducible_(setup.options.reproducible),
      is_forced_(setup.options.algorithm == "nccl"),
      registers_plain_memory_(library.RegistersPlainMemory()),
      node_state_(setup.faults->view()->node_state),
      call_readers_(setup.faults->view()->call_readers),
      thunk_names_(setup.thunk_names),
      token_(setup.faults->token()),
      ordered_(std::move(ordered)),
      machine_(std::move(machine)),
      staging_(library, device, rank_, num_ranks_),
      watchdog_(std::move(word), connect_timeout_),
      comm_(std::make_shared<Comm>(library, device, setup.timeout(),
                                   setup.options.max_blocks, token_)),
      device_api_(comm_, device, rank_, setup.faults),
      abort_on_cancel_(token_->Subscribe([this](const absl::Status&) {
        // Set the flag before aborting, so that no epilogue on this machine
        // mistakes an aborted kernel's output for data.
        machine_->SetAbortFlag();
        comm_->Abort(watchdog_.is_running());
      })) {}

NcclTransport::~NcclTransport() {
  call_readers_->Set(rank_, nullptr);
  abort_on_cancel_.Reset();
  // A connected communicator is destroyed and not aborted, because an abort
  // could drop data that NCCL's proxy thread has yet to send.
  if (is_connected_) {
    comm_->TryDeferredReleases();
    comm_->Destroy([has_aborted = machine_->WatchAbortFlag(),
                    ended_ranks = node_state_->WatchProcesses()] {
      return has_aborted() || !ended_ranks().empty();
    });
  } else {
    comm_->Abort();
  }
}

absl::Status NcclTransport::Connect(const ncclUniqueId& id,
                                    const std::shared_ptr<SplitHandle>& split,
                                    Trial trial) {
  const cuda::DeviceScope scope(device_);
  absl::Status status = split != nullptr
                            ? comm_->Adopt(split, rank_)
                            : comm_->Initialize(id, rank_, num_ranks_);
  if (status.ok()) status = RunTrialTransfer(trial);
  trial_deadline_ = Clock::time_point::max();
  if (status.ok()) device_api_.QuerySupport();
  return absl::IsDeadlineExceeded(status)
             ? SlowConnectionError(connect_timeout_)
             : status;
}

// Makes CUDA allocate the stack memory of NCCL's kernels now. CUDA does that at
// a kernel's first launch, and waits for the whole GPU first. Later on that
// could deadlock, because a kernel on the GPU may be waiting for this rank.
// NCCL's send and receive kernel has the largest stack, so this sends a word
// from this rank to itself, which needs no other rank.
absl::Status NcclTransport::ReserveStack(const std::byte* input,
                                         std::byte* output, CUstream stream) {
  return comm_->Group("a launch", [&](const Library& library, ncclComm_t comm) {
    NativeCalls calls(library, comm, stream);
    calls.Send(input, sizeof(uint32_t), rank_);
    calls.Recv(output, sizeof(uint32_t), rank_);
    return calls.result();
  });
}

// The wait can be long, since NCCL connects the ranks meanwhile.
absl::Status NcclTransport::AwaitTrial(CUstream stream,
                                       const Deadline& deadline) {
  COTERIE_ASSIGN_OR_RETURN(const cuda::CudaEvent end,
                           cuda::CudaEvent::Create(device_));
  COTERIE_RETURN_IF_ERROR(end.Record(stream));
  for (const Backoff backoff(std::chrono::milliseconds(100));;
       backoff.Pause()) {
    if (auto status = end.Await(Duration::zero())) return *status;
    if (deadline.HasPassed()) return Stream::StillBusyError(connect_timeout_);
    COTERIE_RETURN_IF_ERROR(comm_->FindAsyncError());
    COTERIE_RETURN_IF_ERROR(comm_->CheckUsable());
  }
}

// Runs the trial transfer of one word, and checks its result.
absl::Status NcclTransport::RunTrialTransfer(Trial trial) {
  COTERIE_ASSIGN_OR_RETURN(const auto stream, gpu::BorrowStream(device_));
  constexpr uint8_t kByte = 1;
  constexpr uint32_t kWord = 0x01010101;
  std::byte* input = words_.get();
  std::byte* output = input + cuda::kVectorSize;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemsetD8Async, cuda::AddressOf(input),
                                       kByte, sizeof kWord, stream->get()));
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemsetD8Async, cuda::AddressOf(output),
                                       0, sizeof kWord, stream->get()));
  COTERIE_RETURN_IF_ERROR(epilogue_->ClearCounters(stream->get()));
  const Collective sum = {
      {1, Operation::kAllReduce, ElementType::kU32}, input, output};
  absl::Status status = ReserveStack(input, output, stream->get());
  if (status.ok() && trial == Trial::kAllReduce)
    status = EnqueueGroups({{&sum, 1}}, nullptr, stream->get());

  const Deadline deadline(connect_timeout_);
  trial_deadline_ = deadline.time();
  if (status.ok()) status = AwaitTrial(stream->get(), deadline);
  if (!status.ok()) {
    // End the kernel and wait for it, because it uses `words_`, which is about
    // to be freed.
    comm_->Abort(/*has_kernel=*/true);
    stream->Synchronize(connect_timeout_).IgnoreError();
    return status;
  }

  uint32_t total = 0;
  COTERIE_RETURN_IF_ERROR(COTERIE_CUDA(cuMemcpyDtoHAsync, &total,
                                       cuda::AddressOf(output), sizeof total,
                                       stream->get()));
  // The trial has ended, so the copy waits for no other rank. This wait has no
  // deadline, because the copy must not outlive `total`.
  COTERIE_RETURN_IF_ERROR(stream->Synchronize(kForever));
  if (total == kWord * (trial == Trial::kAllReduce ? num_ranks_ : 1))
    return absl::OkStatus();
  return absl::DataLossError("NCCL gave a wrong result in the trial transfer");
}

// Declines a call that needs an ordered reduction, unless the user has forced
// NCCL. The kernels of `peer` reduce in rank order too, and are faster. A call
// with an RMSNorm always needs one, and its own rules say where it goes.
bool NcclTransport::Accepts(const Collective& call) const {
  return is_forced_ || Normalizes(call.signature.operation) ||
         !NeedsOrderedReduction(call);
}

Route NcclTransport::ExplainRoute(const Collective& call,
                                  const std::string& why_alone) const {
  std::string reason = why_alone.empty()
                           ? ""
                           : "NCCL gets every call, because " + why_alone + ".";
  if (!NeedsOrderedReduction(call)) return {"nccl/native", reason};
  return {
      "nccl/ordered",
      reason +
          " NCCL only moves the data, and Coterie reduces it in rank order, " +
          (is_reproducible_ ? "as the option reproducible asks."
                            : "since NCCL cannot do this reduction right.")};
}

absl::Status NcclTransport::Enqueue(const gpu::Work& work, CUstream stream) {
  // Refuse a failed clique before the launch's start is marked. Only the
  // epilogue clears the watchdog's word, and a refused launch has no epilogue.
  // The watchdog would go on reporting a running kernel where there is none.
  COTERIE_RETURN_IF_ERROR(comm_->CheckUsable());
  const uint32_t launch = RecordLaunch(work);
  launch_being_made_.store(launch, std::memory_order_relaxed);
  absl::Status status = EnqueueWatched(work, launch, stream);
  launch_being_made_.store(0, std::memory_order_relaxed);
  return status;
}

absl::Status NcclTransport::EnqueueWatched(const gpu::Work& work,
                                           uint32_t launch, CUstream stream) {
  Checks checks = {};
  COTERIE_RETURN_IF_ERROR(PostChecks(work, launch, stream, checks));
  COTERIE_ASSIGN_OR_RETURN(
      const gpu::Work staged,
      staging_.Begin(work, device_api_.window_span(), stream));
  COTERIE_RETURN_IF_ERROR(EnqueueGroups(staged, checks.transfers, stream));
  COTERIE_RETURN_IF_ERROR(staging_.End(stream));
  return epilogue_->Enqueue(*comm_, work, checks, stream);
}

// Enqueues the kernels that record the launch's calls for comparison, and fills
// in `checks` for the epilogue. It also tells the watchdog that the launch has
// started. Those kernels do that if there are any, which saves a separate
// write.
absl::Status NcclTransport::PostChecks(const gpu::Work& work, uint32_t launch,
                                       CUstream stream, Checks& checks) {
  if (checker_ == nullptr) return watchdog_.MarkStart(launch, stream);
  const gpu::StartMark start = {watchdog_.word(), launch};
  if (!work.collectives.empty()) {
    signatures_.clear();
    for (const Collective& call : work.collectives)
      signatures_.push_back(SignatureToCompare(call, work));
    COTERIE_RETURN_IF_ERROR(
        comparer_ != nullptr
            ? comparer_->EnqueueCheck(signatures_, work, start, stream)
            : checker_->PostCollectives(signatures_, work.thunk_tag, start,
                                        stream, checks));
  }
  COTERIE_RETURN_IF_ERROR(
      checker_->PostTransfers(work, work.is_captured && registers_plain_memory_,
                              start, stream, checks));
  const bool is_marked =
      !work.collectives.empty() || checks.transfers != nullptr;
  return is_marked ? absl::OkStatus() : watchdog_.MarkStart(launch, stream);
}

// Returns the call's signature, with a note of each buffer that NCCL will
// register because the call is captured. NCCL loses data if it registers a
// buffer on some ranks only. BufferStaging usually prevents registration, but
// cannot in the two cases below. There the note makes the signatures differ if
// only some ranks capture the call.
Signature NcclTransport::SignatureToCompare(const Collective& call,
                                            const gpu::Work& work) const {
  Signature signature = call.signature;
  if (!work.is_captured || signature.count == 0) return signature;
  // An ordered reduction sends from scratch memory that cuMemMap has mapped,
  // and NCCL registers such memory in a captured call. No other rank reaches
  // its input, so the note may replace the input's place in a window.
  if (NeedsOrderedReduction(call))
    signature.send = Placement::RegisteredByGraph();
  // If NCCL registers even memory from cuMemAlloc, staging in such memory does
  // not help.
  if (!registers_plain_memory_) return signature;
  if (IsMadeOfSends(signature.operation) ||
      (ReplicatesOutput(signature.operation) && signature.recv.bits == 0))
    signature.recv = Placement::RegisteredByGraph();
  return signature;
}

bool NcclTransport::NeedsOrderedReduction(const Collective& call) const {
  const Signature& signature = call.signature;
  if (!Reduces(signature.operation)) return false;
  // These cases avoid two bugs of NCCL. With a single rank, some versions leave
  // part of an average unwritten. For an average in a window, 2.32 picks a
  // kernel that it does not have. NCCL sees a window only in a symmetric call,
  // because BufferStaging hides the buffers of any other call.
  const bool is_unsafe =
      num_ranks_ == 1 ||
      (signature.reduction == Reduction::kAverage && signature.is_symmetric());
  return is_reproducible_ || is_unsafe || !CanReduce(signature);
}

// Enqueues the work as one or more NCCL groups, so that the collectives run in
// order. NCCL runs a group's sends after the group's collectives, and pairs
// sends with receives in order. So a call that is made of sends, which is an
// all-to-all or an ordered reduction, must end its group.
absl::Status NcclTransport::EnqueueGroups(const gpu::Work& work,
                                          TransferRecord* records,
                                          CUstream stream) {
  absl::Span<const Collective> rest = work.collectives;
  for (size_t size = 0; size < rest.size();) {
    const Collective& call = rest[size];
    const bool is_ordered = NeedsOrderedReduction(call);
    if (!is_ordered && !IsMadeOfSends(call.signature.operation)) {
      ++size;
      continue;
    }
    COTERIE_RETURN_IF_ERROR(
        EnqueueNative({rest.first(is_ordered ? size : size + 1), work.lists},
                      records, stream));
    if (is_ordered) {
      last_algorithm_.store("nccl/ordered", std::memory_order_relaxed);
      COTERIE_RETURN_IF_ERROR(ordered_.Enqueue(
          *comm_, CollectiveView(call, work.lists, rank_, num_ranks_), stream));
    }
    rest.remove_prefix(std::exchange(size, 0) + 1);
  }
  return EnqueueNative({rest, work.lists, work.transfers}, records, stream);
}

// Enqueues the work as one NCCL group, and advances `records` past those it
// used.
absl::Status NcclTransport::EnqueueNative(const gpu::Work& work,
                                          TransferRecord*& records,
                                          CUstream stream) {
  if (work.collectives.empty() && work.transfers.empty())
    return absl::OkStatus();
  if (is_connected_)
    last_algorithm_.store("nccl/native", std::memory_order_relaxed);
  return comm_->Group("a launch", [&](const Library& library, ncclComm_t comm) {
    NativeCalls calls(library, comm, stream, records);
    for (const Collective& call : work.collectives) {
      if (MovesNoData(call.signature.operation)) {
        calls.AddBarrier(words_.get());
      } else {
        calls.Add(CollectiveView(call, work.lists, rank_, num_ranks_));
      }
    }
    for (const Transfer& transfer : work.transfers) calls.Add(transfer);
    records = calls.next_record();
    return calls.result();
  });
}

absl::Status NcclTransport::FindFailure() {
  const absl::Status async_error = comm_->FindAsyncError();
  if (checker_ != nullptr) {
    const auto find = [this] { return checker_->FindMismatch(*thunk_names_); };
    // Report a mismatch of calls in preference to NCCL's own error, which may
    // be only a symptom, such as a message that is longer than its receive.
    COTERIE_RETURN_IF_ERROR(async_error.ok() ? watchdog_.InspectStall(find)
                                             : find());
  }
  COTERIE_RETURN_IF_ERROR(async_error);
  COTERIE_RETURN_IF_ERROR(epilogue_->FindFailure());
  if (const auto timeout = comm_->FindOverdueCall())
    return TimeoutError(launch_being_made_, *timeout);
  if (watchdog_.is_waiting()) ShowPartners(watchdog_.running_launch());
  if (const bool is_waiting = watchdog_.is_waiting();
      is_waiting != waits_.is_in_nccl())
    waits_.set_is_in_nccl(is_waiting);
  const auto overdue = watchdog_.FindOverdue();
  return overdue.has_value() ? TimeoutError(overdue->launch, overdue->timeout)
                             : absl::OkStatus();
}

// Gives the launch a number, and enters it in `launches_`.
uint32_t NcclTransport::RecordLaunch(const gpu::Work& work) {
  const uint32_t number = watchdog_.AddLaunch(work.timeout, work.is_captured);
  const std::scoped_lock lock(mutex_);
  Launch& launch = launches_[number % launches_.size()];
  launch = {number, work.thunk_tag};
  if (!work.collectives.empty()) return number;
  for (const Transfer& transfer :
       work.transfers.subspan(0, launch.partners.size())) {
    launch.partners[launch.num_partners++] = transfer.peer;
  }
  return number;
}

// Publishes the peers of the running launch in this rank's WaitState. If
// another rank times out waiting for this rank, the blame analysis can then
// follow the chain of waits.
void NcclTransport::ShowPartners(uint32_t number) {
  const std::scoped_lock lock(mutex_);
  const Launch& launch = launches_[number % launches_.size()];
  waits_.set_partners({launch.partners.data(), launch.number == number
                                                   ? launch.num_partners
                                                   : size_t{0}});
}

// Returns the error for a launch that has missed its deadline. NCCL does not
// say which ranks it is waiting for. So the error names the peers of sends and
// receives, and for a collective leaves it to the blame analysis in
// runtime/fault.
absl::Status NcclTransport::TimeoutError(uint32_t number, Duration timeout) {
  const std::scoped_lock lock(mutex_);
  Launch launch = launches_[number % launches_.size()];
  if (launch.number != number) launch = {};
  return thunk_names_->Annotate(
      AbsenceError(rank_, "NCCL", timeout,
                   {launch.partners.begin(),
                    launch.partners.begin() + launch.num_partners}),
      launch.thunk_tag);
}

}  // namespace coterie::nccl
