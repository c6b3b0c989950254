// Times a round trip between two ranks that are threads: a put with a signal
// beside a send and a receive, and beside NCCL's own put. On a GPU the round
// trips are replayed as a graph. On the CPU each rank also reads what it got.
// It prints a JSON line for each side and size.
#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "clients/cli/support/command_line.h"
#include "clients/cli/support/environment.h"
#include "clients/cli/support/json_line.h"
#include "clients/cli/support/median.h"
#include "clients/cli/support/values.h"
#include "clients/common/device.h"
#include "tests/bench/direct_nccl.h"

namespace coterie::bench {
namespace {

constexpr size_t kTripSizes[] = {8, 256, 4 << 10, 64 << 10, 1 << 20};
constexpr size_t kTripCapacity = std::ranges::max(kTripSizes);
constexpr int kTripBatches = 9;

struct TripSettings {
  std::string backend = "host";
  std::string nccl;  // If empty, NCCL is left out.
  bool uses_graphs = true;
};

// A way to pass bytes to the other rank.
struct TripSide {
  const char* library;
  const char* op;
  std::function<void(size_t size)> send;
  std::function<void(size_t size)> receive;
};

// One rank. The first half of its memory is the inbox, and the second half is
// what it sends.
class TripRank {
 public:
  TripRank(const TripSettings& settings, const client::Client& client,
           const client::Clique& clique, int rank, std::barrier<>& ranks)
      : settings_(settings),
        rank_(rank),
        ranks_(ranks),
        communicator_(client::GetCommunicator(clique, rank)) {
    const int ordinal =
        client::Communicator_GetInfo({.communicator = communicator_.get()})
            .device_ordinal;
    device_ = client::MakeDevice(settings.backend, ordinal);
    const auto made = client::Allocation_Create({.client = client.get(),
                                                 .size = 2 * kTripCapacity,
                                                 .device_ordinal = ordinal});
    allocation_.reset(made.allocation);
    inbox_ = static_cast<std::byte*>(made.data);
    memory_.reset(
        client::SymmetricMemory_Create({.communicator = communicator_.get(),
                                        .range = {inbox_, 2 * kTripCapacity}})
            .symmetric_memory);
    signals_.reset(client::Signals_Create(
                       {.communicator = communicator_.get(), .num_signals = 1})
                       .signals);
  }

  void Run(const DirectNccl* nccl) {
    std::vector<TripSide> sides = {CoteriePut(), CoterieSend()};
    ncclComm_t nccl_communicator = nullptr;
    if (nccl != nullptr) {
      nccl_communicator = nccl->Join(rank_);
      ncclWindow_t window =
          nccl->RegisterWindow(nccl_communicator, inbox_, 2 * kTripCapacity);
      void* stream = device_->launch().cuda_stream;
      sides.push_back({"nccl", "put_signal",
                       [=, this](size_t size) {
                         nccl->PutSignal(outbox(), size, peer(), window,
                                         nccl_communicator, stream);
                       },
                       [=, this](size_t) {
                         nccl->WaitSignal(peer(), nccl_communicator, stream);
                       }});
    }
    for (const size_t size : kTripSizes) Compare(sides, size);
    ranks_.arrive_and_wait();
    if (nccl != nullptr) nccl->Leave(nccl_communicator);
    ranks_.arrive_and_wait();
  }

 private:
  int peer() const { return 1 - rank_; }
  std::byte* outbox() const { return inbox_ + kTripCapacity; }

  template <typename Args>
  void Call(Args (*function)(Args), Args args) const {
    args.communicator = communicator_.get();
    args.peer = peer();
    args.launch = device_->launch();
    function(args);
  }

  TripSide CoteriePut() const {
    return {"coterie", "put_signal",
            [this](size_t size) {
              Call(client::Communicator_Put, {.send = {outbox(), size},
                                              .count = size,
                                              .element_type = COTERIE_TYPE_U8,
                                              .symmetric_memory = memory_.get(),
                                              .signals = signals_.get()});
            },
            [this](size_t size) {
              Call(client::Communicator_WaitSignal, {.signals = signals_.get(),
                                                     .num_raises = 1,
                                                     .recv = {inbox_, size}});
            }};
  }

  TripSide CoterieSend() const {
    return {
        "coterie", "send_recv",
        [this](size_t size) {
          Call(client::Communicator_Send, {.send = {outbox(), size},
                                           .count = size,
                                           .element_type = COTERIE_TYPE_U8});
        },
        [this](size_t size) {
          Call(client::Communicator_Recv, {.recv = {inbox_, size},
                                           .count = size,
                                           .element_type = COTERIE_TYPE_U8});
        }};
  }

  // A receive on the CPU brings its data into the cache, and a put does not. So
  // both sides read a byte of each cache line.
  void Trips(const TripSide& side, size_t size, int count) const {
    const size_t bytes_to_read = settings_.backend == "host" ? size : 0;
    for (int i = 0; i < count; ++i) {
      if (rank_ == 0) side.send(size);
      side.receive(size);
      for (size_t at = 0; at < bytes_to_read; at += 64) {
        [[maybe_unused]] const std::byte byte =
            *static_cast<volatile std::byte*>(inbox_ + at);
      }
      if (rank_ == 1) side.send(size);
    }
  }

  double Microseconds(const std::function<void()>& work) const {
    ranks_.arrive_and_wait();
    const auto start = std::chrono::steady_clock::now();
    work();
    device_->Synchronize();
    const std::chrono::duration<double, std::micro> time =
        std::chrono::steady_clock::now() - start;
    ranks_.arrive_and_wait();
    return time.count();
  }

  void Compare(const std::vector<TripSide>& sides, size_t size) {
    const int count = settings_.backend == "host" && size <= 4096 ? 20000 : 100;
    std::vector<std::function<void()>> batches;
    for (const TripSide& side : sides) {
      Microseconds([&] { Trips(side, size, 1); });
      const std::function<void()> trips = [&] { Trips(side, size, count); };
      batches.push_back(settings_.uses_graphs ? device_->Capture(trips)
                                              : trips);
      next_byte_ += 2;
      std::vector<std::byte> bytes(size,
                                   static_cast<std::byte>(next_byte_ + rank_));
      ranks_.arrive_and_wait();
      device_->Upload(outbox(), bytes.data(), size);
      Microseconds(batches.back());
      device_->Download(bytes.data(), inbox_, size);
      if (bytes !=
          std::vector(size, static_cast<std::byte>(next_byte_ + peer())))
        throw std::runtime_error(std::string(side.library) +
                                 " gave wrong bytes");
    }
    std::vector<std::vector<double>> times(sides.size());
    for (int batch = 0; batch < kTripBatches; ++batch) {
      for (size_t i = 0; i < sides.size(); ++i)
        times[i].push_back(Microseconds(batches[i]) / count);
    }
    for (size_t i = 0; rank_ == 0 && i < sides.size(); ++i) {
      cli::PrintJsonLine({{"op", sides[i].op},
                          {"library", sides[i].library},
                          {"backend", settings_.backend},
                          {"bytes", size},
                          {"round_trip_us", cli::Median(times[i])}});
    }
    batches.clear();
    ranks_.arrive_and_wait();
  }

  const TripSettings& settings_;
  const int rank_;
  std::barrier<>& ranks_;
  const client::Communicator communicator_;
  std::unique_ptr<client::Device> device_;
  client::Allocation allocation_;
  std::byte* inbox_ = nullptr;
  client::SymmetricMemory memory_;
  client::Signals signals_;
  int next_byte_ = 0;
};

int RunTrips(const TripSettings& settings) {
  const client::Client client =
      client::MakeClient({{"backend", settings.backend}, {"timeout", "20s"}});
  std::optional<DirectNccl> nccl;
  if (!settings.nccl.empty())
    nccl.emplace(settings.nccl, 2,
                 client::Client_GetInfo({.client = client.get()}).num_devices);
  const client::Clique clique = client::MakeClique(client, 2);
  std::barrier ranks(2);
  const auto run = [&](int rank) {
    try {
      TripRank(settings, client, clique, rank, ranks)
          .Run(nccl ? &*nccl : nullptr);
    } catch (const std::exception& error) {
      // The other rank would wait for this one for ever.
      std::fprintf(stderr, "%s\n", error.what());
      std::_Exit(EXIT_FAILURE);
    }
  };
  const std::jthread other(run, 1);
  run(0);
  return cli::kExitSuccess;
}

}  // namespace
}  // namespace coterie::bench

int main(int argc, char** argv) {
  namespace cli = coterie::cli;
  cli::PrepareEnvironment();
  coterie::bench::TripSettings settings;
  return cli::RunCommandLine(
      argc, argv,
      {.name = "put_round_trip",
       .description = "Compare the round trips of puts and of sends",
       .flags = {{"--backend", "NAME", "host, peer, nccl or cuda [host]",
                  [&](std::string_view text) { settings.backend = text; }},
                 {"--nccl", "FILE", "An NCCL of 2.29 or later, to compare with",
                  [&](std::string_view text) { settings.nccl = text; }},
                 {"--graph", "BOOL", "Replay the round trips as a graph [true]",
                  [&](std::string_view text) {
                    settings.uses_graphs = cli::ParseSwitch(text);
                  }}},
       .run = [&] { return coterie::bench::RunTrips(settings); }});
}
