// Creates a communicator's clique, launches on it, and ends it.
#include "clients/nccl/served_comm.h"

#include <algorithm>
#include <string>

#include "clients/nccl/callback_targets.h"
#include "clients/nccl/errors.h"
#include "clients/nccl/log.h"
#include "clients/nccl/scale_kernel.h"

namespace coterie::drop_in {
namespace {

// Calls `visit` once for each stream that the calls name, apart from `chosen`.
void ForEachOtherStream(std::span<const Call> calls, CUstream chosen,
                        const Gpu& gpu, void (*visit)(CUstream, CUstream)) {
  std::vector<CUstream> visited;
  for (const Call& call : calls) {
    if (call.stream == chosen || std::ranges::count(visited, call.stream) != 0)
      continue;
    visited.push_back(call.stream);
    const GpuScope scope(gpu);
    visit(call.stream, chosen);
  }
}

[[noreturn]] void RefuseReduction(ncclRedOp_t reduction) {
  Refuse("this communicator has no reduction " +
         std::to_string(static_cast<int>(reduction)));
}

}  // namespace

ServedComm::ServedComm(const Setup& setup, const Check& check)
    : gpu_(setup.gpu),
      store_carrier_(setup.store_carrier),
      store_(store_carrier_ != nullptr ? std::make_shared<ReplicatedStore>()
                                       : nullptr),
      gate_(std::make_shared<StreamGate>(setup.timeout)) {
  const Coterie_Store callbacks =
      store_ != nullptr ? store_->MakeCallbacks() : Coterie_Store{};
  client_ = client::MakeClient(
      setup.options, store_ != nullptr ? &callbacks : nullptr,
      StreamGate::OnFailure, CallbackTargets<StreamGate>::Add(gate_));

  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = setup.device_ids.size(),
                                 .devices = setup.device_ids.data()};
  const auto create = [&] {
    clique_.reset(client::Clique_Create({.client = client_.get(),
                                         .key = &key,
                                         .local_ranks = &setup.rank,
                                         .num_local_ranks = 1,
                                         .device_ordinals = &gpu_.ordinal})
                      .clique);
  };
  const auto cancel = [&] { client::Client_Cancel({.client = client_.get()}); };
  if (store_ != nullptr) {
    store_->Serve(*store_carrier_, create, cancel,
                  WithDeadline(check, setup.timeout, "the other ranks"));
  } else {
    const std::shared_future<void> created = StartDetached(create);
    try {
      Await(created, check);
    } catch (...) {
      cancel();
      created.wait();
      throw;
    }
  }
  StreamGate::OpenAllAtExit();
  communicator_ = client::GetCommunicator(clique_, setup.rank);
  launcher_.emplace(communicator_.get(), gpu_, key.num_devices);
}

void ServedComm::CheckHealth() const {
  client::Clique_CheckHealth({.clique = clique_.get()});
}

bool ServedComm::has_failed() const {
  return client::Clique_IsCancelled({.clique = clique_.get()}).is_cancelled;
}

ncclRedOp_t ServedComm::AddFactor(const Factor& factor) {
  ScaleKernel::On(gpu_);
  const auto lock = LockWhileOpen();
  int number = ncclNumOps;
  while (!factors_.try_emplace(number, factor).second) ++number;
  return static_cast<ncclRedOp_t>(number);
}

void ServedComm::RemoveFactor(ncclRedOp_t reduction) {
  const auto lock = LockWhileOpen();
  if (factors_.erase(reduction) == 0) RefuseReduction(reduction);
}

void ServedComm::ResolveReduction(Call& call) {
  if (static_cast<unsigned>(call.reduction) < ncclNumOps) return;
  const auto lock = LockWhileOpen();
  const auto found = factors_.find(call.reduction);
  if (found == factors_.end()) RefuseReduction(call.reduction);
  if (found->second.type != call.type)
    Refuse("the reduction was created for another type than the call's");
  call.factor = found->second;
  call.reduction = ncclSum;
}

// The per-thread default stream would mean another stream to any other thread,
// so it cannot carry a launch.
CUstream ServedComm::GatherStreams(std::span<const Call> calls) {
  CUstream chosen = calls[0].stream;
  if (chosen == CU_STREAM_PER_THREAD) {
    const auto lock = LockWhileOpen();
    chosen = OwnStream();
  }
  ForEachOtherStream(calls, chosen, gpu_, OrderStreams);
  return chosen;
}

void ServedComm::Launch(std::span<Call> calls, CUstream stream) {
  const auto lock = LockWhileOpen();
  has_launched_ = true;
  launcher_->Launch(calls, stream);
}

void ServedComm::ScatterStreams(std::span<const Call> calls,
                                CUstream stream) const {
  ForEachOtherStream(calls, stream, gpu_, [](CUstream other, CUstream chosen) {
    OrderStreams(chosen, other);
  });
}

client::SymmetricMemory ServedComm::MakeSymmetric(void* data, size_t size,
                                                  const Check& check) {
  const auto lock = LockWhileOpen();
  client::SymmetricMemory memory;
  const auto create = [&] {
    try {
      memory.reset(
          client::SymmetricMemory_Create(
              {.communicator = communicator_.get(), .range = {data, size}})
              .symmetric_memory);
    } catch (const client::Error& error) {
      CheckHealth();
      Log(COTERIE_LOG_INFO,
          std::string("a window is not symmetric: ") + error.what());
    }
  };
  if (store_ == nullptr) {
    create();
  } else {
    store_->Serve(
        *store_carrier_, create,
        [&] { client::Clique_Cancel({.clique = clique_.get()}); }, check);
  }
  return memory;
}

void ServedComm::Flush() {
  gate_->Open();
  AwaitWork();
  if (!has_failed()) return;
  // A rank that has finished may exit in a way that fails the clique, and that
  // is no error here. But work that has not ended yet is about to fail.
  if (!client::Clique_Abort({.clique = clique_.get()}).is_idle ||
      gate_->has_failed_work())
    CheckHealth();
}

void ServedComm::Stop() {
  gate_->Open();
  client::Clique_Abort({.clique = clique_.get()});
}

// Even asking whether there is work can block, behind a thread that waits for
// that work in the driver. So another thread asks.
std::shared_future<void> ServedComm::StopUnlessIdle() {
  gate_->Open();
  std::shared_future<void> ended = StartDetached([&] { AwaitWork(); });
  if (!IsReady(ended, Milliseconds(200))) Stop();
  return ended;
}

void ServedComm::Close() {
  const std::scoped_lock lock(mutex_);
  launcher_.reset();
  own_stream_.reset();
  communicator_.reset();
  clique_.reset();
  client_.reset();
}

std::unique_lock<std::mutex> ServedComm::LockWhileOpen() {
  std::unique_lock lock(mutex_);
  if (communicator_ == nullptr)
    throw Error(ncclInvalidUsage, "the communicator has been destroyed");
  return lock;
}

CUstream ServedComm::OwnStream() {
  if (own_stream_ == nullptr)
    own_stream_ = client::MakeStream(client_, gpu_.ordinal);
  return static_cast<CUstream>(
      client::Stream_GetInfo({.stream = own_stream_.get()}).cuda_stream);
}

// An empty permute involves no other rank, and runs after all the earlier calls
// and replays of its communicator. Returns at once if the clique has failed.
void ServedComm::AwaitWork() {
  const auto lock = LockWhileOpen();
  if (!has_launched_) return;
  try {
    Coterie_Event* event = nullptr;
    client::Communicator_Permute(
        {.communicator = communicator_.get(),
         .element_type = COTERIE_TYPE_U8,
         .launch = {.cuda_stream = OwnStream(), .event = &event}});
    client::Event_Await({.event = client::Event(event).get()});
  } catch (const client::Error&) {
    if (!has_failed()) throw;
  }
}

}  // namespace coterie::drop_in
