// Implements one rank's groups, launches and host calls.
#include "runtime/clique/local_rank.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/profile_range.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/argument_checks.h"
#include "runtime/collective/call_errors.h"
#include "runtime/collective/profile_name.h"

namespace coterie {

LocalRank::LocalRank(std::shared_ptr<Communicator> communicator,
                     FaultHandler& faults, Activity& activity,
                     const BootstrapGroup& clique_bootstrap, int rank,
                     int device_ordinal)
    : communicator_(std::move(communicator)),
      faults_(faults),
      activity_(activity),
      clique_bootstrap_(clique_bootstrap),
      timeout_(clique_bootstrap.config().timeout),
      rank_(rank),
      num_ranks_(clique_bootstrap.num_ranks()),
      device_ordinal_(device_ordinal),
      recorder_(faults.node_state().recorder(rank)),
      windows_([this](Resource window) {
        communicator_->reclaimer().Retire(std::move(window));
        communicator_->reclaimer().Sweep();
      }),
      builder_(windows_, rank, num_ranks_) {}

// A call may take long to reach the backend, so this looks for a call first,
// and only then for a launch.
Activity::Level LocalRank::FindActivityLevel() const {
  const Reclaimer& reclaimer = communicator_->reclaimer();
  if (is_busy_.test() || !reclaimer.HaveLaunchesEnded())
    return Activity::Level::kBusy;
  return has_device_communicator_ || !reclaimer.IsIdle()
             ? Activity::Level::kStandby
             : Activity::Level::kIdle;
}

absl::Status LocalRank::RunHostCall(
    const char* function,
    absl::FunctionRef<absl::Status(BootstrapGroup&)> call) {
  COTERIE_ASSIGN_OR_RETURN(const auto admission, EnterHostCall(function));
  if (bootstrap_ == nullptr) bootstrap_ = clique_bootstrap_.ForRank(rank_);
  absl::Status status = call(*bootstrap_);
  return bootstrap_->fatal_error().ok()
             ? BlameDevices(std::move(status), faults_.devices())
             : faults_.FailAndWait(bootstrap_->fatal_error());
}

absl::StatusOr<Subscription> LocalRank::EnterHostCall(const char* function) {
  COTERIE_RETURN_IF_ERROR(Enter());
  WaitState& waits = faults_.node_state().waits(rank_);
  Subscription admission([this, &waits] {
    waits.set_is_in_host_call(false);
    Leave();
  });
  if (!open_groups_.empty())
    return absl::FailedPreconditionError("this call cannot be part of a group");
  activity_.NoteUse();
  communicator_->Poll();
  COTERIE_RETURN_IF_ERROR(faults_.Check());
  recorder_.RecordHostCall(function);
  waits.set_is_in_host_call(true);
  return admission;
}

absl::StatusOr<bool> LocalRank::Vote(const char* function, bool yes) {
  const NodeState& node_state = faults_.node_state();
  if (!node_state.holds_whole_clique()) {
    COTERIE_RETURN_IF_ERROR(
        RunHostCall(function, [&](BootstrapGroup& bootstrap) -> absl::Status {
          COTERIE_ASSIGN_OR_RETURN(
              const auto votes,
              bootstrap.AllGather(function, yes ? "yes" : ""));
          yes = std::ranges::count(votes, "yes") != 0;
          return absl::OkStatus();
        }));
    return yes;
  }
  COTERIE_ASSIGN_OR_RETURN(const auto admission, EnterHostCall(function));
  const uint64_t number = node_state.votes(rank_).Cast(yes);
  const Deadline deadline(timeout_.get());
  for (const Backoff backoff;; backoff.Pause()) {
    std::vector<int> absent;
    for (int rank = 0; rank < num_ranks_; ++rank) {
      const std::optional<bool> vote = node_state.votes(rank).Read(number);
      yes = yes || vote.value_or(false);
      if (!vote.has_value()) absent.push_back(rank);
    }
    if (absent.empty()) return yes;
    COTERIE_RETURN_IF_ERROR(faults_.Check());
    if (deadline.HasPassed())
      return faults_.FailAndWait(AbsenceError(
          rank_, function, deadline.timeout(), absent, num_ranks_));
  }
}

absl::Status LocalRank::SubmitThunk(
    const ThunkLabel& thunk, const Resources& resources,
    absl::FunctionRef<absl::Status(BatchBuilder&)> add,
    const LaunchTarget& target, std::shared_ptr<Event>* event) {
  return Exclusively([&] {
    if (!open_groups_.empty())
      return absl::FailedPreconditionError(
          "a program cannot be part of a group");
    builder_.SetOrigin(thunk, &resources);
    const absl::Cleanup reset = [&] { builder_.SetOrigin({}, nullptr); };
    return Record([&] { return add(builder_); }, target, event);
  });
}

absl::Status LocalRank::StartTagged(bool is_send, Buffer buffer,
                                    Elements elements, int peer, int64_t tag,
                                    std::shared_ptr<Event>& event) const {
  TaggedTransfers* const transfers = communicator_->tagged_transfers();
  if (transfers == nullptr) {
    return absl::UnimplementedError(
        "only the backend host has tagged transfers; on a GPU, use "
        "Communicator_Send and Communicator_Recv, which match in order");
  }
  COTERIE_RETURN_IF_ERROR(CheckElements(elements));
  if (is_send || peer != kAnySource)
    COTERIE_RETURN_IF_ERROR(CheckRank({"peer"}, peer, num_ranks_));
  COTERIE_RETURN_IF_ERROR(
      CheckBuffer(is_send ? kSend : kRecv, buffer, elements));
  const Signature signature = {elements.count, Operation::kTransfer,
                               elements.element_type()};
  const Transfer transfer = {signature, peer, is_send, buffer.start()};
  const ProfileRange range([&] { return ProfileName(transfer); });
  return transfers->Start(transfer, tag, timeout_.get(), event);
}

absl::Status LocalRank::BeginGroup() {
  return Exclusively([&] {
    // Outside a group the builder is empty. Copying a constant is faster than
    // asking the builder, and than the string instruction that GCC zeroes with.
    static const Group kOutermost = {};
    if (open_groups_.empty()) {
      open_groups_.push_back(kOutermost);
    } else {
      open_groups_.push_back({builder_.mark(), target_});
    }
    return absl::OkStatus();
  });
}

absl::Status LocalRank::EndGroup(bool discard, std::shared_ptr<Event>* event) {
  return Exclusively([&] {
    if (open_groups_.empty()) {
      return absl::FailedPreconditionError(
          "the communicator has no open group");
    }
    if (discard) {
      builder_.RollBack(open_groups_.back().mark);
      target_ = open_groups_.back().target;
    }
    open_groups_.pop_back();
    if (open_groups_.empty()) return Flush(event, /*is_group=*/true);
    if (event == nullptr) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "event is set, but only the outermost group gives one");
  });
}

absl::Status LocalRank::BusyError() const {
  return absl::FailedPreconditionError(absl::StrCat(
      "another thread is in a call on the communicator of rank ", rank_));
}

absl::Status LocalRank::Exclusively(Action action) {
  COTERIE_RETURN_IF_ERROR(Enter());
  const absl::Cleanup leave = [&] { Leave(); };
  return action();
}

absl::Status LocalRank::Record(Action add, const LaunchTarget& target,
                               std::shared_ptr<Event>* event) {
  COTERIE_RETURN_IF_ERROR(communicator_->CheckTarget(target));
  if (!open_groups_.empty()) {
    if (event != nullptr) {
      return absl::InvalidArgumentError(
          "launch.event is set inside a group; ask EndGroup for it");
    }
    if (target_.value_or(target) != target) {
      return absl::InvalidArgumentError(
          "launch names another stream than the group's earlier calls");
    }
  }
  // If the call is refused, or `add` throws, the batch stays as it was.
  bool is_accepted = false;
  const BatchBuilder::Mark mark = builder_.mark();
  const absl::Cleanup undo = [&] {
    if (!is_accepted) builder_.RollBack(mark);
  };
  COTERIE_RETURN_IF_ERROR(add());
  if (!open_groups_.empty()) COTERIE_RETURN_IF_ERROR(faults_.Check());
  is_accepted = true;

  target_ = target;
  if (open_groups_.empty()) return Flush(event, /*is_group=*/false);
  if (target.stream != nullptr)
    held_stream_ = target.stream->shared_from_this();
  return absl::OkStatus();
}

absl::Status LocalRank::Flush(std::shared_ptr<Event>* event, bool is_group) {
  const absl::Cleanup reset = [&] {
    builder_.Clear();
    target_.reset();
    held_stream_.reset();
  };
  if (is_group) COTERIE_RETURN_IF_ERROR(builder_.FinishGroup());
  return Launch(target_.has_value() ? &*target_ : nullptr, event);
}

absl::Status LocalRank::Launch(const LaunchTarget* target,
                               std::shared_ptr<Event>* event) {
  COTERIE_RETURN_IF_ERROR(builder_.Finish());
  activity_.NoteUse();
  communicator_->Poll();
  COTERIE_RETURN_IF_ERROR(faults_.Check());

  if (target != nullptr) {
    const ProfileRange range([&] { return ProfileName(builder_.batch()); });
    builder_.SetTimeout(timeout_.get());
    return communicator_->Launch(builder_.batch(), *target, event,
                                 [&] { recorder_.Record(builder_.batch()); });
  }
  if (event != nullptr) {
    const auto ready = std::make_shared<SettableEvent>();
    ready->Set(absl::OkStatus());
    *event = ready;
  }
  return absl::OkStatus();
}

}  // namespace coterie
