#include "tests/fault/chaos/workload.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "tests/support/checked_norm.h"

namespace coterie::chaos {
namespace {

using test::Operation;

// Room for a full group of the largest calls, among eight ranks.
constexpr int kMostCallsInGroup = 3;
constexpr int kBlockSizeBits = 18;
constexpr size_t kMemorySize = size_t{kMostCallsInGroup} * 16 << kBlockSizeBits;

constexpr std::array<Coterie_ElementType, 6> kTypes = {
    COTERIE_TYPE_U8,   COTERIE_TYPE_S16, COTERIE_TYPE_S32,
    COTERIE_TYPE_BF16, COTERIE_TYPE_F32, COTERIE_TYPE_U64};
// NCCL's average is not defined to the bit.
constexpr std::array<Coterie_Reduction, 4> kReductions = {
    COTERIE_REDUCTION_SUM, COTERIE_REDUCTION_PRODUCT, COTERIE_REDUCTION_MIN,
    COTERIE_REDUCTION_MAX};

int CountRanks(const Membership& membership) {
  return client::Communicator_GetInfo(
             {.communicator = membership.communicator.get()})
      .num_ranks;
}

bool HasNccl(const Membership& membership) {
  const auto info = client::Clique_GetInfo({.clique = membership.clique.get()});
  return std::ranges::any_of(
      std::span(info.paths, info.num_paths), [](const auto& path) {
        return path.is_available && std::string_view(path.name) == "nccl";
      });
}

}  // namespace

Workload::Workload(std::string backend, int index, FaultInjector& injector)
    : backend_(std::move(backend)),
      injector_(injector),
      client_(client::MakeClient({{"backend", backend_}})),
      device_ordinal_(
          index %
          client::Client_GetInfo({.client = client_.get()}).num_devices),
      device_(client::MakeDevice(backend_, device_ordinal_)),
      memory_(device_->Allocate(kMemorySize)),
      side_stream_(client::MakeStream(client_, device_ordinal_)) {}

VerifiedCall Workload::MakeSum(const Membership& membership, uint64_t seed) {
  return {*device_,
          membership.communicator.get(),
          {.type = COTERIE_TYPE_S32, .count = 1000},
          seed,
          memory_.get()};
}

void Workload::Run(const Membership& membership, const VerifiedCall& call) {
  injector_.PassCheckpoint();
  call.Launch(device_->launch());
  AwaitSuccess(membership);
  call.Verify();
}

void Workload::Sum(const Membership& membership, uint64_t seed) {
  Run(membership, MakeSum(membership, seed));
}

void Workload::Broadcast(const Membership& membership, uint64_t seed) {
  Run(membership, {*device_,
                   membership.communicator.get(),
                   {.operation = Operation::kBroadcast, .count = 1000},
                   seed,
                   memory_.get()});
}

void Workload::Shift(const Membership& membership, uint64_t seed) {
  Run(membership, {*device_,
                   membership.communicator.get(),
                   {.operation = Operation::kPermute, .count = 1000},
                   seed,
                   memory_.get()});
}

void Workload::Transfer(const Membership& membership, bool is_send, int peer) {
  constexpr int32_t kValue = 7;
  int32_t value = is_send ? kValue : 0;
  const client::Span one(&value, 1);
  if (is_send) {
    client::Send(membership.communicator, one, peer);
  } else {
    client::Recv(membership.communicator, one, peer);
  }
  test::RequireEqual(value, kValue);
}

void Workload::Norm(const Membership& membership, uint64_t seed) {
  const test::NormCall call = {.tokens = 5, .hidden = 200};
  const auto info = client::Communicator_GetInfo(
      {.communicator = membership.communicator.get()});
  const test::NormData data(call, seed, info.rank, info.num_ranks);
  const size_t size = data.send.size();
  std::byte* rows = memory_.get();
  std::byte* residual = rows + size;
  std::byte* weight = residual + size;
  device_->Upload(rows, data.send.data(), size);
  device_->Upload(residual, data.residual.data(), size);
  device_->Upload(weight, data.weight.data(), call.row_size());
  injector_.PassCheckpoint();
  client::Communicator_AllReduceRmsNorm({.communicator = info.communicator,
                                         .send = {rows, size},
                                         .residual = {residual, size},
                                         .weight = {weight, call.row_size()},
                                         .normed = {rows, size},
                                         .residual_out = {residual, size},
                                         .num_tokens = call.tokens,
                                         .hidden_size = call.hidden,
                                         .element_type = call.type,
                                         .eps = test::NormData::kEps,
                                         .launch = device_->launch()});
  AwaitSuccess(membership);
  test::Bytes normed(size);
  device_->Download(normed.data(), rows, size);
  test::RequireSameFloats("normed", call.type, normed, data.normed);
}

void Workload::MakeSignals(const Membership& membership) {
  signals_.reset(
      client::Signals_Create(
          {.communicator = membership.communicator.get(), .num_signals = 1})
          .signals);
}

void Workload::WaitSignal(const Membership& membership, int peer) {
  client::Communicator_WaitSignal(
      {.communicator = membership.communicator.get(),
       .peer = peer,
       .signals = signals_.get(),
       .num_raises = 1,
       .launch = device_->launch()});
  AwaitSuccess(membership);
}

void Workload::CaptureSum(const Membership& membership, uint64_t seed) {
  captured_ = MakeSum(membership, seed);
  graph_ = device_->Capture([this] { captured_->Launch(device_->launch()); });
}

void Workload::Replay(const Membership& membership) {
  captured_->SpoilOutput();
  graph_();
  AwaitSuccess(membership);
  captured_->Verify();
}

void Workload::RunRandomCalls(const Membership& membership, uint64_t seed) {
  Random random(seed);
  // Only some versions of NCCL have windows.
  const bool is_symmetric = random.OneIn(5) && !HasNccl(membership);
  std::byte* memory = is_symmetric ? RegisterMemory(membership) : memory_.get();
  for (int64_t left = 1 + random.Below(4); left > 0; --left)
    RunRandomBatch(membership, random, memory);
}

std::byte* Workload::RegisterMemory(const Membership& membership) {
  const auto made =
      client::Allocation_Create({.client = client_.get(),
                                 .size = kMemorySize,
                                 .device_ordinal = device_ordinal_});
  allocations_.emplace_back(made.allocation);
  registrations_.emplace_back(
      client::SymmetricMemory_Create(
          {.communicator = membership.communicator.get(),
           .range = {made.data, kMemorySize}})
          .symmetric_memory);
  return static_cast<std::byte*>(made.data);
}

void Workload::RunRandomBatch(const Membership& membership, Random& random,
                              std::byte* memory) {
  Coterie_Communicator* communicator = membership.communicator.get();
  const int64_t num_calls =
      random.OneIn(2) ? 1 : 1 + random.Below(kMostCallsInGroup);
  bool is_group = num_calls > 1;
  std::vector<VerifiedCall> verified_calls;
  for (int64_t i = 0; i < num_calls; ++i) {
    test::Call call = {
        .operation = random.Pick(test::kEvenOperations),
        .type = random.Pick(kTypes),
        .reduction = random.Pick(kReductions),
        .root = static_cast<int>(random.Below(CountRanks(membership)))};
    call.count =
        random.OfAnyScale(kBlockSizeBits) / test::TypeOf(call.type).size();
    is_group = is_group || call.operation == Operation::kSendRecv;
    memory += verified_calls
                  .emplace_back(*device_, communicator, call, random.NextSeed(),
                                memory)
                  .size();
  }

  // Without an event, it is the health check that must report a failure.
  const bool has_event = random.OneIn(3);
  Coterie_Event* event = nullptr;
  Coterie_Launch launch = has_event
                              ? Coterie_Launch{.stream = side_stream_.get()}
                              : device_->launch();
  injector_.PassCheckpoint();
  if (is_group) {
    client::Communicator_BeginGroup({.communicator = communicator});
    try {
      for (const VerifiedCall& verified : verified_calls)
        verified.Launch(launch);
    } catch (const client::Error&) {
      client::Communicator_EndGroup(
          {.communicator = communicator, .discard = true});
      throw;
    }
    client::Communicator_EndGroup(
        {.communicator = communicator, .event = has_event ? &event : nullptr});
  } else {
    if (has_event) launch.event = &event;
    verified_calls[0].Launch(launch);
  }
  if (has_event) {
    client::Event_Await({.event = client::Event(event).get()});
  } else {
    AwaitSuccess(membership);
  }
  for (const VerifiedCall& verified : verified_calls) verified.Verify();
}

void Workload::AwaitSuccess(const Membership& membership) {
  device_->Synchronize();
  client::Clique_CheckHealth({.clique = membership.clique.get()});
}

void Workload::Synchronize() {
  device_->Synchronize();
  client::Stream_Synchronize({.stream = side_stream_.get()});
}

void Workload::Release() {
  graph_ = nullptr;
  captured_.reset();
  registrations_.clear();
  signals_.reset();
  allocations_.clear();
}

}  // namespace coterie::chaos
