// Creates the real NCCL's communicator, and learns who else is in it.
#include "clients/nccl/rendezvous.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "clients/nccl/errors.h"
#include "clients/nccl/real_library.h"

namespace coterie::drop_in {
namespace {

using State = RankInfo::State;

// The real NCCL's error does not tell a shared GPU from other wrong usage.
bool WereRefusedForSharingGpu(const std::vector<RankInfo>& entries) {
  if (std::ranges::count(entries, State::kRefused, &RankInfo::state) == 0)
    return false;
  return std::ranges::any_of(entries, [&](const RankInfo& one) {
    return std::ranges::count_if(entries, [&](const RankInfo& other) {
             return std::memcmp(&one.gpu, &other.gpu, sizeof one.gpu) == 0;
           }) > 1;
  });
}

// Returns whether all ranks are in the table. Throws if a rank that is there
// has given up, since the real NCCL may keep the others waiting for it.
bool CheckRankTable(const RankTable& table, const RendezvousConfig& config) {
  const std::vector<RankInfo> entries = table.Read();
  for (const RankInfo& entry : entries) {
    if (entry.state == State::kPresent) continue;
    throw Error(ncclRemoteError, "rank " + std::to_string(entry.slot) +
                                     " has given up: " + entry.failure.chars);
  }
  if (entries.size() >= config.slots.size()) return true;
  if (config.check_parent) config.check_parent();
  return false;
}

std::string DescribeAbsent(const std::vector<RankInfo>& entries,
                           const std::vector<int>& slots) {
  constexpr int kMostListed = 16;
  std::string list;
  int num_absent = 0;
  for (const int slot : slots) {
    if (std::ranges::binary_search(entries, slot, {}, &RankInfo::slot) ||
        ++num_absent > kMostListed)
      continue;
    list += (list.empty() ? "" : ", ") + std::to_string(slot);
  }
  if (num_absent == 0) return "";
  return (num_absent == 1 ? "; rank " : "; ranks ") + list +
         (num_absent > kMostListed ? " and more" : "") +
         " did not arrive on this machine";
}

// Returns once all ranks have come.
std::shared_ptr<RealComm> AwaitRanks(const RendezvousConfig& config,
                                     const RankTable& table, RankInfo own,
                                     const Check& check) {
  try {
    if (config.create_real) {
      return config.create_real([&] {
        check();
        CheckRankTable(table, config);
      });
    }
    for (; !CheckRankTable(table, config); check())
      std::this_thread::sleep_for(Milliseconds(1));
    return nullptr;
  } catch (...) {
    const Error error = CurrentError();
    const std::string absent = error.result() == kTimeoutResult
                                   ? DescribeAbsent(table.Read(), config.slots)
                                   : "";
    // An error that another rank has caused is no news.
    if (error.result() != ncclRemoteError) {
      own.state =
          error.result() == ncclInvalidUsage ? State::kRefused : State::kFailed;
      own.failure.Set(error.what() + absent);
      table.Write(own);
    }
    throw Error(error.result(), error.what() + absent);
  }
}

int CountRanks(const RealComm& comm) {
  int count = 0;
  ThrowIfRealError(COTERIE_REAL(ncclCommCount)(comm.handle(), &count),
                   "ncclCommCount");
  return count;
}

}  // namespace

RendezvousResult Rendezvous(const RendezvousConfig& config, RankInfo own,
                            const Check& check) {
  own.state = State::kPresent;
  const RankTable table(config.name, own);
  RendezvousResult result;
  try {
    result.real = AwaitRanks(config, table, own, check);
  } catch (const Error&) {
    const std::vector<RankInfo> entries = table.Read();
    if (!config.create_real || entries.size() != config.slots.size() ||
        !WereRefusedForSharingGpu(entries))
      throw;
  }
  if (own.color == NCCL_SPLIT_NOCOLOR) return result;

  std::vector<RankInfo>& ranks = result.ranks = table.Read();
  std::erase_if(ranks, [&](auto& rank) { return rank.color != own.color; });
  std::ranges::stable_sort(ranks, {}, &RankInfo::key);
  result.is_one_machine =
      result.real == nullptr || std::ssize(ranks) == CountRanks(*result.real);
  if (result.is_one_machine) return result;

  const std::string all = result.real->AllGather(
      {reinterpret_cast<const char*>(&own), sizeof own}, check);
  ranks.resize(all.size() / sizeof own);
  std::memcpy(ranks.data(), all.data(), all.size());
  return result;
}

}  // namespace coterie::drop_in
