// Lays out NodeState's shared memory, and implements its operations.
#include "runtime/fault/node_state.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/process_status.h"
#include "runtime/collective/call_errors.h"

namespace coterie {

absl::StatusOr<std::shared_ptr<NodeState>> NodeState::Create(
    BootstrapGroup& bootstrap) {
  std::shared_ptr<NodeState> node_state(new NodeState(bootstrap));
  // The memory holds the header, a cell for each member, a cell for each rank,
  // a flight recorder for each rank, and then `remote_presence_`.
  const size_t recorders_offset =
      sizeof(Header) + node_state->members_.size() * sizeof(MemberCell) +
      node_state->ranks_.size() * sizeof(RankCell);
  const size_t presence_offset =
      recorders_offset + node_state->ranks_.size() * node_state->recorder_size_;
  const size_t num_presences =
      node_state->holds_whole_clique_ ? 0 : bootstrap.num_ranks();
  COTERIE_ASSIGN_OR_RETURN(
      node_state->memory_,
      bootstrap.ShareNewMemory(
          "sharing the clique's state",
          presence_offset + num_presences * sizeof(Presence)));
  node_state->header_ = reinterpret_cast<Header*>(node_state->memory_.get());
  node_state->member_cells_ =
      reinterpret_cast<MemberCell*>(node_state->header_ + 1);
  node_state->rank_cells_ = reinterpret_cast<RankCell*>(
      node_state->member_cells_ + node_state->members_.size());
  node_state->recorders_ = node_state->memory_.get() + recorders_offset;
  node_state->remote_presence_ = {
      reinterpret_cast<std::atomic<Presence>*>(node_state->memory_.get() +
                                               presence_offset),
      num_presences};
  return node_state;
}

NodeState::NodeState(const BootstrapGroup& bootstrap)
    : own_ranks_(bootstrap.local_ranks()),
      recorder_size_(FlightRecorder::SizeFor(bootstrap.num_ranks())) {
  std::map<int, size_t> member_by_rank;
  for (const Member& member : bootstrap.members()) {
    if (!member.is_on_this_machine) continue;
    for (const int rank : member.ranks) member_by_rank[rank] = members_.size();
    members_.push_back(member);
  }
  for (const auto& [rank, member] : member_by_rank) {
    ranks_.push_back(rank);
    member_of_.push_back(member);
  }
  holds_whole_clique_ = std::ssize(ranks_) == bootstrap.num_ranks();
}

bool NodeState::PublishFailure(const absl::Status& failure, Slot slot) {
  Failure& cell = header_->failures[slot];
  State expected = kNoFailure;
  if (!cell.state.compare_exchange_strong(expected, kBeingWritten))
    return false;

  const std::vector<int> ranks = RanksAtFault(failure);
  cell.code = static_cast<int32_t>(failure.code());
  cell.num_ranks_at_fault =
      std::min(ranks.size(), std::size(cell.ranks_at_fault));
  std::copy_n(ranks.begin(), cell.num_ranks_at_fault, cell.ranks_at_fault);
  const std::vector<int64_t> devices = DevicesAtFault(failure);
  cell.num_devices_at_fault =
      std::min(devices.size(), std::size(cell.devices_at_fault));
  std::copy_n(devices.begin(), cell.num_devices_at_fault,
              cell.devices_at_fault);
  cell.is_deadlock = IsDeadlock(failure);
  failure.message().copy(cell.message, sizeof cell.message);
  // Pairs with the load in has_failure.
  cell.state.store(kPublished, std::memory_order_release);
  return true;
}

absl::Status NodeState::failure(Slot slot) const {
  const Failure& cell = header_->failures[slot];
  const size_t num_ranks =
      std::min<size_t>(cell.num_ranks_at_fault, std::size(cell.ranks_at_fault));
  const size_t num_devices = std::min<size_t>(cell.num_devices_at_fault,
                                              std::size(cell.devices_at_fault));
  const absl::Status cause = WithDevicesAtFault(
      RebuildError(cell.code,
                   {cell.message, strnlen(cell.message, sizeof cell.message)},
                   {cell.ranks_at_fault, cell.ranks_at_fault + num_ranks}),
      {cell.devices_at_fault, cell.devices_at_fault + num_devices});
  return cell.is_deadlock ? MarkAsDeadlock(cause) : cause;
}

// A healthy member stores its `latest_run` first, and then changes `runs`. So a
// member that closes the clique to later runs either sees that store, or fails
// its compare-exchange and reads again.
bool NodeState::AdmitRun(uint64_t number, bool has_failed) {
  if (!has_failed) CellOf(own_ranks_[0]).latest_run = number;
  uint64_t runs = header_->runs;
  while (runs % 2 == 0) {
    if (!has_failed) {
      if (header_->runs.compare_exchange_weak(runs, runs + 2)) return true;
      continue;
    }
    const uint64_t last = FindLatestRun();
    if (header_->runs.compare_exchange_weak(runs, 2 * last + 1))
      return last >= number;
  }
  return runs / 2 >= number;
}

uint64_t NodeState::FindLatestRun() const {
  uint64_t latest = header_->latest_remote_run;
  for (size_t i = 0; i < members_.size(); ++i)
    latest = std::max(latest, member_cells_[i].latest_run.load());
  return latest;
}

void NodeState::NoteRemoteRun(uint64_t number) const {
  std::atomic<uint64_t>& latest = header_->latest_remote_run;
  for (uint64_t known = latest; known < number;)
    latest.compare_exchange_weak(known, number);
}

void NodeState::WithdrawRunsAfter(uint64_t count) {
  std::atomic<uint64_t>& latest = CellOf(own_ranks_[0]).latest_run;
  latest = std::min(latest.load(), count);
}

FlightRecorder NodeState::recorder(int rank) const {
  return FlightRecorder(recorders_ + IndexOf(rank) * recorder_size_);
}

Presence NodeState::presence(int rank) const {
  return IsHere(rank) ? LivenessLockOf(rank).presence()
                      : remote_presence_[rank].load();
}

void NodeState::NoteRemoteLoss(int rank, Presence presence) const {
  if (IsHere(rank)) return;
  for (Presence before : {Presence::kAlive, Presence::kSilent})
    remote_presence_[rank].compare_exchange_strong(before, presence);
  header_->has_lost_member = true;
}

void NodeState::Leave() const {
  own_liveness_lock().Release();
  header_->has_lost_member = true;
}

void NodeState::ProbeMembers() const {
  ForEachOtherProcess([&](const std::string&, LivenessLock& lock) {
    lock.Probe();
    if (lock.presence() != Presence::kAlive && !header_->has_lost_member)
      header_->has_lost_member = true;
  });
}

void NodeState::ForEachOtherProcess(
    absl::FunctionRef<void(const std::string& name, LivenessLock&)> visit)
    const {
  for (size_t i = 0; i < members_.size(); ++i) {
    if (!members_[i].is_in_this_process)
      visit(members_[i].process, member_cells_[i].liveness_lock);
  }
}

std::vector<int> NodeState::Find(Presence wanted) const {
  ProbeMembers();
  std::vector<int> found;
  for (size_t i = 0; i < ranks_.size(); ++i) {
    if (member_cells_[member_of_[i]].liveness_lock.presence() == wanted)
      found.push_back(ranks_[i]);
  }
  if (holds_whole_clique_ || !header_->has_lost_member) return found;
  for (int rank = 0; rank < std::ssize(remote_presence_); ++rank) {
    if (remote_presence_[rank] == wanted) found.push_back(rank);
  }
  std::ranges::sort(found);
  return found;
}

std::function<std::vector<int>()> NodeState::WatchProcesses() const {
  std::map<int, pid_t> processes;
  for (const int rank : ranks_)
    processes[rank] = LivenessLockOf(rank).process();
  std::vector<int> dead = Find(Presence::kDead);
  for (const int rank : dead) processes.emplace(rank, 0);
  return [dead = std::move(dead), processes = std::move(processes)] {
    std::vector<int> ended;
    for (const auto& [rank, process] : processes) {
      if (std::ranges::binary_search(dead, rank) || HasVanished(process))
        ended.push_back(rank);
    }
    return ended;
  };
}

absl::Status NodeState::CheckNoNeededRankHasLeft() const {
  for (const int other : ranks_) {
    if (presence(other) != Presence::kLeft) continue;
    for (const int own : own_ranks_) {
      if (!IsAheadOf(own, other)) continue;
      return DepartureError(other, own);
    }
  }
  return absl::OkStatus();
}

bool NodeState::IsAheadOf(int rank, int other) const {
  const FlightRecorder ours = recorder(rank);
  const FlightRecorder theirs = recorder(other);
  if (ours.num_host_calls() > theirs.num_host_calls()) return true;
  if (theirs.has_graphs()) return false;
  return ours.num_collectives() > theirs.num_collectives() ||
         ours.num_sends(other) > theirs.num_receives(rank) ||
         ours.num_receives(other) > theirs.num_sends(rank);
}

bool NodeState::IsHere(int rank) const {
  return holds_whole_clique_ || std::ranges::binary_search(ranks_, rank);
}

size_t NodeState::IndexOf(int rank) const {
  return std::ranges::lower_bound(ranks_, rank) - ranks_.begin();
}

}  // namespace coterie
