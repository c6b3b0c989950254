// Gives each local rank its memory and, for each step, a thread.
#include "clients/cli/check/local_ranks.h"

#include <algorithm>
#include <array>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace coterie::cli::check {
namespace {

constexpr size_t kBuffersOfAKind = 4;

// A Finding, as the ranks exchange it.
struct PackedFinding {
  double value = 0;
  uint64_t is_short_of_time = 0;
  std::array<char, 368> problem = {};
};

// Collective. Uses an all-gather, because it works across machines.
std::vector<PackedFinding> Exchange(const Rank& rank, int num_ranks,
                                    const PackedFinding& own) {
  std::vector<PackedFinding> all(num_ranks);
  const size_t size = sizeof own * all.size();
  rank.device->Upload(rank.findings.send.get(), &own, sizeof own);
  client::AllGather(rank.communicator, {rank.findings.send.get(), sizeof own},
                    {rank.findings.recv.get(), size}, rank.device->launch());
  rank.Finish();
  rank.device->Download(all.data(), rank.findings.recv.get(), size);
  // A faulty all-gather must not hide what this rank has found.
  all[rank.index] = own;
  return all;
}

std::string FirstProblem(std::span<PackedFinding> findings) {
  std::string first;
  int others = 0;
  for (size_t rank = 0; rank < findings.size(); ++rank) {
    auto& problem = findings[rank].problem;
    problem.back() = '\0';
    if (problem.front() == '\0') continue;
    if (first.empty()) {
      first = absl::StrCat(problem.data(), " (on rank ", rank);
    } else {
      ++others;
    }
  }
  if (first.empty()) return first;
  return others == 0 ? first + ")"
                     : absl::StrCat(first, ", and ", others, " more)");
}

// Every block of a call has at least one element, and NCCL's windows are made
// of whole pages.
size_t CapacityFor(uint64_t max_bytes, int num_ranks) {
  constexpr size_t kPageSize = 4096;
  const size_t size = std::max<size_t>(max_bytes, num_ranks * sizeof(float));
  return (size + kPageSize - 1) / kPageSize * kPageSize;
}

}  // namespace

Rank::Rank(const client::Client& client, const client::Clique& of_clique,
           int number, size_t local_number, size_t buffer_bytes)
    : clique(of_clique.get()),
      index(number),
      local_index(local_number),
      capacity(buffer_bytes),
      communicator(client::GetCommunicator(of_clique, number)),
      device(client::MakeDevice(
          client::Client_GetInfo({.client = client.get()}).backend,
          GetInfo().device_ordinal)),
      ordinary(device->Allocate(kBuffersOfAKind * capacity)),
      findings(*device, sizeof(PackedFinding) * GetInfo().num_ranks) {}

Workload Rank::MakeWorkload(const Case& spec, BufferKind kind, int pair) const {
  std::byte* send =
      (kind == BufferKind::kSymmetric ? symmetric : ordinary.get()) +
      (2 * capacity * pair);
  return {spec, index, *device, Buffers(send, send + capacity)};
}

void Rank::Finish() const {
  device->Synchronize();
  client::Clique_CheckHealth({.clique = clique});
}

void Rank::Barrier() const {
  client::Barrier(communicator, device->launch());
  Finish();
}

Coterie_Communicator_GetInfo_Args Rank::GetInfo() const {
  return client::GetInfo(communicator);
}

LocalRanks::LocalRanks(Context& context, const client::Client& client,
                       client::Clique clique, uint64_t max_bytes)
    : context_(context), client_(client), clique_(std::move(clique)) {
  context.progress.Advance();
  const auto info = client::Clique_GetInfo({.clique = clique_.get()});
  for (size_t i = 0; i < info.num_local_ranks; ++i) {
    ranks_.emplace_back(client, clique_, info.local_ranks[i], i,
                        CapacityFor(max_bytes, num_ranks()));
  }
}

void LocalRanks::ForEach(absl::FunctionRef<void(Rank&)> step) {
  std::exception_ptr failure;
  std::once_flag once;
  // The error is printed before the clique is cancelled. After that, another
  // process may exit, and the launcher then kills this process.
  const auto give_up = [&](const std::exception& error) {
    std::call_once(once, [&] {
      failure = std::current_exception();
      context_.progress.ReportError(error);
      client::Clique_Cancel({.clique = clique_.get()});
    });
  };
  const auto run = [&](Rank& rank) {
    try {
      step(rank);
    } catch (const std::exception& error) {
      give_up(error);
    }
  };
  std::vector<std::jthread> threads;
  try {
    for (size_t i = 1; i < ranks_.size(); ++i)
      threads.emplace_back(run, std::ref(ranks_[i]));
    run(ranks_.front());
  } catch (const std::exception& error) {
    give_up(error);
  }
  threads.clear();
  if (failure) std::rethrow_exception(failure);
  context_.progress.Advance();
}

Finding LocalRanks::Agree(absl::FunctionRef<Finding(Rank&)> step) {
  std::vector<std::vector<PackedFinding>> views(ranks_.size());
  ForEach([&](Rank& rank) {
    const Finding finding = step(rank);
    PackedFinding own = {finding.value, context_.progress.IsShortOfTime()};
    finding.problem.copy(own.problem.data(), own.problem.size() - 1);
    views[rank.local_index] = Exchange(rank, num_ranks(), own);
  });
  std::vector<PackedFinding>& findings = views.front();
  for (const Rank& rank : ranks_)
    findings[rank.index] = views[rank.local_index][rank.index];
  context_.is_out_of_time |=
      std::ranges::any_of(findings, &PackedFinding::is_short_of_time);
  return {FirstProblem(findings),
          std::ranges::max(findings, {}, &PackedFinding::value).value};
}

std::string LocalRanks::RegisterSymmetricMemory() {
  const size_t size = kBuffersOfAKind * first().capacity;
  std::string error_text;
  try {
    for (Rank& rank : ranks_) {
      auto made =
          client::MakeAllocation(client_, size, rank.GetInfo().device_ordinal);
      rank.symmetric = made.data<std::byte>();
      rank.allocation = std::move(made.allocation);
    }
  } catch (const client::Error& error) {
    error_text = error.what();
  }
  const Finding allocated = Agree([&](Rank&) { return Finding{error_text}; });
  if (!allocated.problem.empty()) return allocated.problem;

  // A refusal reaches all ranks, and leaves the clique healthy. A registration
  // that has stalled poisons the clique, and so fails the check.
  ForEach([&](Rank& rank) {
    try {
      rank.window = client::MakeSymmetricMemory(rank.communicator,
                                                {rank.symmetric, size});
    } catch (const client::Error& error) {
      rank.Finish();
      if (rank.local_index == 0) error_text = error.what();
    }
  });
  return error_text;
}

}  // namespace coterie::cli::check
