#include "runtime/clique/local_rank.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/core/call_errors.h"

namespace coterie {

LocalRank::LocalRank(std::shared_ptr<Communicator> communicator,
                     const Health& health, const Meeting& members, int rank,
                     int device_ordinal)
    : communicator_(std::move(communicator)),
      health_(health),
      members_(members),
      rank_(rank),
      num_ranks_(members.num_ranks()),
      device_ordinal_(device_ordinal),
      logbook_(health.board()->logbook(rank)),
      windows_(*communicator_),
      builder_(windows_, rank, num_ranks_) {}

absl::Status LocalRank::Meet(const char* function,
                             absl::FunctionRef<absl::Status(Meeting&)> call) {
  COTERIE_ASSIGN_OR_RETURN(const auto occupation, Occupy(function));
  if (meeting_ == nullptr) meeting_ = members_.ForRank(rank_);
  absl::Status status = call(*meeting_);
  return meeting_->breakdown().ok()
             ? BlameDevices(std::move(status), health_.view()->devices)
             : health_.Fail(meeting_->breakdown());
}

absl::StatusOr<std::shared_ptr<void>> LocalRank::Occupy(const char* function) {
  COTERIE_RETURN_IF_ERROR(Enter());
  std::shared_ptr<void> occupation(this, [](LocalRank* self) {
    self->logbook_.waits().set_is_in_meeting(false);
    self->Leave();
  });
  if (!open_groups_.empty())
    return absl::FailedPreconditionError("this call cannot be part of a group");
  communicator_->Poll();
  COTERIE_RETURN_IF_ERROR(health_.Check());
  logbook_.RecordMeeting(function);
  logbook_.waits().set_is_in_meeting(true);
  return occupation;
}

absl::StatusOr<bool> LocalRank::Vote(const char* function, bool yes) {
  const BulletinBoard& board = *health_.board();
  if (std::ssize(board.ranks()) < num_ranks_) {
    COTERIE_RETURN_IF_ERROR(
        Meet(function, [&](Meeting& meeting) -> absl::Status {
          COTERIE_ASSIGN_OR_RETURN(
              const auto ballots,
              meeting.AllGather(function, yes ? "yes" : ""));
          yes = std::ranges::count(ballots, "yes") != 0;
          return absl::OkStatus();
        }));
    return yes;
  }
  COTERIE_ASSIGN_OR_RETURN(const auto occupation, Occupy(function));
  const uint64_t number = logbook_.CastBallot(yes);
  const Duration timeout = members_.seat().timeout;
  const Deadline deadline(timeout);
  for (const Backoff backoff;; backoff.Pause()) {
    std::vector<int> absent;
    for (int rank = 0; rank < num_ranks_; ++rank) {
      const std::optional<bool> ballot = board.logbook(rank).ballot(number);
      yes = yes || ballot.value_or(false);
      if (!ballot.has_value()) absent.push_back(rank);
    }
    if (absent.empty()) return yes;
    COTERIE_RETURN_IF_ERROR(health_.Check());
    if (deadline.HasPassed())
      return health_.Fail(
          AbsenceError(rank_, function, timeout, absent, num_ranks_));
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

absl::Status LocalRank::BeginGroup() {
  return Exclusively([&] {
    open_groups_.push_back({builder_.mark(), target_});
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
  absl::Cleanup undo = [&, mark = builder_.mark()] { builder_.RollBack(mark); };
  COTERIE_RETURN_IF_ERROR(add());
  if (!open_groups_.empty()) COTERIE_RETURN_IF_ERROR(health_.Check());
  std::move(undo).Cancel();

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
  communicator_->Poll();
  COTERIE_RETURN_IF_ERROR(health_.Check());

  if (target != nullptr) {
    return communicator_->Launch(builder_.batch(), *target, event,
                                 [&] { logbook_.Record(builder_.batch()); });
  }
  if (event != nullptr) {
    const auto ready = std::make_shared<SettableEvent>();
    ready->Set(absl::OkStatus());
    *event = ready;
  }
  return absl::OkStatus();
}

}  // namespace coterie
