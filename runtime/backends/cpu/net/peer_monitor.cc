// Implements PeerMonitor, and the notices that it exchanges.
#include "runtime/backends/cpu/net/peer_monitor.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/fault/failure_messages.h"

namespace coterie::cpu::net {
namespace {

using std::chrono_literals::operator""ms;

// Ranks end a call at more different times than on one machine.
constexpr Duration kGraceAfterDeath = 200ms;
constexpr Duration kUpdatePeriod = 25ms;
constexpr Duration kLinkTestPeriod = 200ms;
// A link counts as cut once a ping has gone unanswered for this long.
constexpr Duration kLongestRoundTrip = 500ms;

}  // namespace

PeerMonitor::PeerMonitor(std::shared_ptr<Network> network,
                         std::shared_ptr<const RankLayout> layout, int rank,
                         std::shared_ptr<FaultHandler> faults)
    : network_(std::move(network)),
      layout_(std::move(layout)),
      rank_(rank),
      faults_(std::move(faults)),
      wake_on_cancel_(faults_->token()->Subscribe([this](const absl::Status&) {
        has_just_failed_ = true;
        WakeNetworkThread();
      })) {}

absl::StatusOr<std::shared_ptr<PeerMonitor>> PeerMonitor::Start(
    std::shared_ptr<Network> network, std::shared_ptr<const RankLayout> layout,
    int rank, std::shared_ptr<FaultHandler> faults) {
  faults->set_grace_after_death(kGraceAfterDeath);
  std::shared_ptr<PeerMonitor> self(new PeerMonitor(
      std::move(network), std::move(layout), rank, std::move(faults)));
  COTERIE_ASSIGN_OR_RETURN(self->job_,
                           RunOnNetworkThread([self](bool is_readable) {
                             return self->RunJob(is_readable);
                           }));
  return self;
}

NextRun PeerMonitor::RunJob(bool is_readable) {
  const Clock::time_point now = Clock::now();
  if (network_->has_news() || has_just_failed_.exchange(false) ||
      (faults_->node_state().has_bad_news() && now >= next_update_)) {
    next_update_ = now + kUpdatePeriod;
    Update();
  }
  if (now >= next_link_test_) {
    next_link_test_ = now + kLinkTestPeriod;
    TestLinks();
  }
  return network_->Serve(is_readable);
}

// Ranks of one machine watch different ranks, as far as there are enough.
std::optional<int> PeerMonitor::FindWatched() const {
  const RankLayout& layout = *layout_;
  for (int step = 1; step < layout.num_machines(); ++step) {
    const absl::Span<const int> ranks = layout.RanksOf(
        (layout.MachineOf(rank_) + step) % layout.num_machines());
    for (size_t i = 0; i < ranks.size(); ++i) {
      const int rank = ranks[(layout.LocalIndexOf(rank_) + i) % ranks.size()];
      if (faults_->node_state().presence(rank) == Presence::kAlive) return rank;
    }
  }
  return std::nullopt;
}

// Failures come before losses. A rank that has failed and then left is no
// cause.
void PeerMonitor::Update() {
  const std::scoped_lock lock(mutex_);
  if (has_left_) return;
  Network::News news = network_->TakeNews();
  for (const std::string& notice : news.notices)
    news.error.Update(ApplyNotice(notice));
  const NodeState& node_state = faults_->node_state();
  for (const auto& [rank, presence] : news.losses)
    node_state.NoteRemoteLoss(rank, presence);
  if (!news.error.ok()) faults_->Fail(news.error, Attribution::kFinal);
  if (!node_state.has_bad_news()) return;
  // A rank that cannot be reached may only be cut off. But once other ranks
  // have gone, it may have gone with all the ranks that were watching it.
  if (const std::vector<int> unreached = network_->FindUnreached();
      !unreached.empty() && (!node_state.Find(Presence::kDead).empty() ||
                             !node_state.Find(Presence::kLeft).empty())) {
    for (const int rank : unreached)
      node_state.NoteRemoteLoss(rank, Presence::kSilent);
  }
  faults_->LookForLostRanks();
  network_->Announce(ComposeNotice());
  if (const std::optional<int> watched = FindWatched())
    network_->Connect(*watched);
}

absl::Status PeerMonitor::ApplyNotice(const std::string& bytes) {
  const int num_ranks = layout_->num_ranks();
  COTERIE_ASSIGN_OR_RETURN(
      const auto notice,
      ParseMessage<messages::NetworkNotice>(bytes, /*max_entries=*/2));
  for (const std::string& failure : notice.failures()) {
    COTERIE_ASSIGN_OR_RETURN(const FailureNotice parsed,
                             ParseNotice(failure, num_ranks));
    faults_->node_state().NoteRemoteRun(parsed.latest_run);
    faults_->Fail(parsed.cause, Attribution::kFinal);
  }
  for (const auto& [listed, presence] :
       {std::pair{&notice.left(), Presence::kLeft},
        {&notice.dead(), Presence::kDead},
        {&notice.silent(), Presence::kSilent}}) {
    COTERIE_ASSIGN_OR_RETURN(const auto ranks, ParseRanks(*listed, num_ranks));
    for (const int rank : ranks)
      faults_->node_state().NoteRemoteLoss(rank, presence);
  }
  return absl::OkStatus();
}

std::string PeerMonitor::ComposeNotice() const {
  const NodeState& node_state = faults_->node_state();
  messages::NetworkNotice notice;
  for (const NodeState::Slot slot :
       {NodeState::kFirstFailure, NodeState::kFailureAfterLoss}) {
    if (!node_state.has_failure(slot)) continue;
    notice.add_failures(
        SerializeNotice({.cause = node_state.failure(slot),
                         .latest_run = node_state.FindLatestRun()}));
  }
  for (const int rank : node_state.Find(Presence::kLeft)) notice.add_left(rank);
  for (const int rank : node_state.Find(Presence::kDead)) notice.add_dead(rank);
  for (const int rank : node_state.Find(Presence::kSilent))
    notice.add_silent(rank);
  return notice.SerializeAsString();
}

// Across a cut link, two ranks wait for each other as in a deadlock. Pings tell
// the two cases apart, for the blame analysis. A sender that is not waiting
// pings too, or it would seem to be late with the data that the link has lost.
void PeerMonitor::TestLinks() {
  if (faults_->token()->IsCancelled()) return;
  WaitState& waits = faults_->node_state().waits(rank_);
  const bool is_waiting = waits.is_waiting_in_this_clique();
  const bool was_waiting = std::exchange(was_waiting_, is_waiting);
  network_->Ping(/*asks_all=*/was_waiting && is_waiting);
  // The list is short, so it has one rank of each machine.
  std::vector<int> unanswered;
  std::set<int> machines;
  for (const int rank : network_->FindUnanswered(kLongestRoundTrip)) {
    if (machines.insert(layout_->MachineOf(rank)).second)
      unanswered.push_back(rank);
  }
  waits.set_unanswered(unanswered);
}

void PeerMonitor::Leave() {
  Update();
  Subscription job;
  {
    const std::scoped_lock lock(mutex_);
    has_left_ = true;
    job = std::move(job_);
  }
  job.Reset();
  // Nobody needs the data of a clique that has failed, unless the failure is
  // only a loss, which tagged transfers outlast.
  const bool is_data_needed = faults_->CheckTransfers().ok();
  const bool had_failed = faults_->token()->IsCancelled();
  const Deadline deadline(faults_->view()->timeout.get());
  network_->Leave(is_data_needed ? 2000ms : 200ms, [&] {
    return is_data_needed && !deadline.HasPassed() &&
           faults_->token()->IsCancelled() == had_failed;
  });
}

}  // namespace coterie::cpu::net
