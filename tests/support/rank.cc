#include "tests/support/rank.h"

#include <cstdlib>
#include <functional>
#include <span>
#include <utility>

#include "tests/support/inputs.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

int CountDevices(const Target& target) {
  const client::Client probe =
      client::MakeClient({{"backend", target.backend}});
  return client::Client_GetInfo({.client = probe.get()}).num_devices;
}

size_t ArenaSize(const Target& target) {
  if (target.on_real_gpu()) return 256 * kMiB;
  return (target.num_ranks > 8 ? 32 : 16) * kMiB;
}

// A clique without NCCL would fall back, and so pass untested.
bool IsNcclForced() {
  const char* algorithm = std::getenv("COTERIE_ALGORITHM");
  return algorithm != nullptr && std::string_view(algorithm) == "nccl";
}

}  // namespace

Rank::Rank(Process& process, int index, const Channel& channel)
    : process_(process),
      index_(index),
      channel_(channel),
      device_ordinal_(index % CountDevices(target())),
      device_(client::MakeDevice(target().backend, device_ordinal_)),
      arena_size_(ArenaSize(target())),
      plain_memory_(device_->Allocate(arena_size_)),
      plain_arena_({plain_memory_.get(), arena_size_}) {
  // Three streams for each rank would outnumber a GPU's 32 hardware queues.
  if (target().num_ranks > 8 && !target().spans_machines()) return;
  const client::Client maker =
      client::MakeClient({{"backend", target().backend}});
  for (client::Stream& stream : side_streams_)
    stream = client::MakeStream(maker, device_ordinal_);
}

bool Rank::HasPath(std::string_view name) const {
  const auto info = client::Clique_GetInfo({.clique = clique()});
  for (const Coterie_Capability& path : std::span(info.paths, info.num_paths)) {
    if (path.name == name) return path.is_available;
  }
  return false;
}

bool Rank::HasOnlyNccl() const {
  return target().backend == "nccl" ||
         (target().backend == "cuda" && !HasPath("peer"));
}

std::string Rank::LastAlgorithm() const {
  return client::Communicator_GetInfo({.communicator = communicator()})
      .last_algorithm;
}

void Rank::Barrier() const {
  channel_.Send({Message::kBarrier});
  if (channel_.Receive().kind != Message::kBarrier) Fail("another rank failed");
}

void Rank::Rejoin(const client::Options& options,
                  Coterie_FailureCallback on_failure) {
  clique_is_reusable_ = false;
  device_->Synchronize();
  Barrier();
  communicator_.reset();
  Barrier();
  // The id 0 is left to the cliques that tests make themselves.
  const int64_t id = ++cliques_joined_;
  if (target().processes) {
    process_.clique.reset();
    process_.client = MakeClient(options, on_failure);
    Barrier();  // A short timeout must not be spent on a slow process.
    process_.clique = client::MakeClique(process_.client, size(), {index_}, id);
  } else if (index_ == 0) {
    process_.clique.reset();
    process_.client =
        client::MakeClient(WithTargetOptions(options), nullptr, on_failure);
    process_.clique = client::MakeClique(process_.client, size(), {}, id);
  }
  Barrier();
  communicator_ = client::GetCommunicator(process_.clique, index_);
}

client::Client Rank::MakeClient(client::Options options,
                                Coterie_FailureCallback on_failure) const {
  options.emplace_back("store_directory", process_.store_directory);
  return client::MakeClient(WithTargetOptions(std::move(options)), nullptr,
                            on_failure);
}

client::Stream Rank::MakeStream() const {
  Barrier();
  client::Stream stream = client::MakeStream(process_.client, device_ordinal_);
  Barrier();
  return stream;
}

uint64_t Rank::NextSeed() { return seed_ = Hash(seed_, 0); }

void Rank::RunTest(std::string_view name, void (*body)(Rank&)) {
  if (!clique_is_reusable_) Rejoin();
  clique_is_reusable_ = true;
  if (IsNcclForced() && !HasPath("nccl"))
    throw Skip("NCCL is forced, and the clique does without it");
  // A test sees the same data whether it runs alone or after others.
  seed_ = Hash(std::hash<std::string_view>()(name), size());
  body(*this);
  device_->Synchronize();
  if (clique_is_reusable_) client::Clique_CheckHealth({.clique = clique()});
}

client::Options Rank::WithTargetOptions(client::Options options) const {
  options.emplace_back("backend", target().backend);
  if (target().reproducible) options.emplace_back("reproducible", "true");
  return options;
}

OwnClique::OwnClique(const Rank& rank) : client(rank.MakeClient()) {
  // Forming a clique may wait for the whole device.
  rank.Barrier();
  clique = client::MakeClique(client, rank.size(), {rank.index()});
  communicator = client::GetCommunicator(clique, rank.index());
  rank.Barrier();
}

}  // namespace coterie::test
