// Takes snapshots of this machine's ranks from the NodeState.
#include "runtime/fault/rank_state.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "runtime/base/digest.h"

namespace coterie {
namespace {

// Never returns 0, which in a Blocker means that the process is unknown.
uint32_t DigestOfProcess(const std::string& name) {
  Digest digest;
  for (const char letter : name) digest.Add(letter);
  return static_cast<uint32_t>(digest.value()) | 1;
}

RankState ReadCalls(const CliqueView& clique, int rank) {
  const FlightRecorder recorder = clique.node_state->recorder(rank);
  // Asks for two entries, because the rank may be in the middle of writing the
  // last.
  const std::vector<FlightEntry> calls = recorder.calls().Latest(2);
  RankState state = {
      .rank = rank,
      .presence = clique.node_state->presence(rank),
      .num_collectives = recorder.num_collectives(),
      .num_host_calls = recorder.num_host_calls(),
      .has_graphs = recorder.has_graphs(),
      .last_call = calls.empty() ? "none" : calls.back().ToString(),
      .posted = clique.call_readers->Read(rank)};
  for (int peer = 0; peer < clique.num_ranks(); ++peer) {
    const RankState::Traffic traffic = {recorder.num_sends(peer),
                                        recorder.num_receives(peer)};
    if (traffic.num_sends + traffic.num_receives != 0)
      state.traffic[peer] = traffic;
  }
  return state;
}

}  // namespace

CliqueView::CliqueView(const BootstrapGroup& bootstrap,
                       std::shared_ptr<NodeState> its_node_state,
                       std::vector<int64_t> its_devices)
    : node_state(std::move(its_node_state)),
      local_ranks(bootstrap.local_ranks()),
      timeout(bootstrap.config().timeout),
      devices(std::move(its_devices)),
      processes(devices.size()),
      machines(devices.size()),
      find_stopped(bootstrap.config().find_stopped) {
  std::map<std::string_view, int> lowest_ranks;
  for (const Member& member : bootstrap.members()) {
    const uint32_t process = DigestOfProcess(member.process);
    const int machine =
        lowest_ranks.emplace(member.machine, member.ranks[0]).first->second;
    for (const int rank : member.ranks) {
      processes[rank] = process;
      machines[rank] = machine;
    }
  }
}

// Every clique key without explicit devices uses the ids 0, 1, 2 and so on. So
// an equal id may mean another process's device, and the process must match
// too.
std::optional<int> CliqueView::RankOf(const Blocker& blocker) const {
  const auto found = std::ranges::find(devices, blocker.device);
  if (found == devices.end()) return std::nullopt;
  const auto rank = static_cast<int>(found - devices.begin());
  if (blocker.process != 0 && blocker.process != processes[rank])
    return std::nullopt;
  return rank;
}

std::vector<RankState> ReadStates(const CliqueView& clique,
                                  absl::Span<const int> ranks,
                                  absl::Span<const int> stopped) {
  std::vector<RankState> states;
  for (const int rank : ranks) {
    RankState& state = states.emplace_back(ReadCalls(clique, rank));
    if (state.presence != Presence::kAlive ||
        std::ranges::binary_search(stopped, rank))
      continue;
    const WaitState& waits = clique.node_state->waits(rank);
    state.awaited = waits.AwaitedRanks();
    state.unanswered = waits.unanswered();
    state.is_in_nccl = waits.is_in_nccl();
    if (state.is_in_nccl) state.partners = waits.partners();
    state.is_in_host_call = waits.is_in_host_call();
    state.blockers = waits.blockers();
  }
  return states;
}

}  // namespace coterie
