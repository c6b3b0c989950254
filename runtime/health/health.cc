#include "runtime/health/health.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>
#include <vector>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/core/call_errors.h"
#include "runtime/health/explanation.h"
#include "runtime/health/process_waits.h"
#include "runtime/health/sentinel.h"

namespace coterie {
namespace {

// As CancellationToken::Examiner. `inquest` is null on one machine.
absl::Status Examine(absl::Status failure, const CliqueView& clique,
                     Inquest* inquest) {
  BulletinBoard& board = *clique.board;
  // Another symptom of a death may be seen before the death itself.
  if (std::vector<int> dead = board.Find(Presence::kDead); !dead.empty()) {
    failure = DeathError(std::move(dead));
  } else if (!board.has_failure() && (absl::IsDeadlineExceeded(failure) ||
                                      RanksAtFault(failure).empty())) {
    if (inquest != nullptr) {
      inquest->Open(failure);
      return absl::OkStatus();
    }
    SettleProcessWaits();
    std::vector<int> stopped = clique.find_stopped();
    failure =
        Explain(failure, clique, ReadStates(clique, board.ranks(), stopped));
    failure = BlameStopped(failure, std::move(stopped));
  }
  // The board decides which came first, so that all processes give one cause.
  board.PostFailure(failure);
  return board.has_failure() ? board.failure() : failure;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Health>> Health::Create(
    Meeting& meeting, std::vector<int64_t> devices) {
  std::unique_ptr<Health> health(new Health);
  health->token_ = meeting.seat().token;
  health->token_->SetDevices(devices);
  COTERIE_ASSIGN_OR_RETURN(health->board_, BulletinBoard::Create(meeting));
  health->view_ =
      std::make_shared<CliqueView>(meeting, health->board_, std::move(devices));
  COTERIE_RETURN_IF_ERROR(
      meeting.Agree("starting to watch the ranks", health->Watch(meeting)));
  meeting.LeaveDeathsToToken();
  return health;
}

absl::Status Health::Watch(const Meeting& meeting) {
  post_on_cancel_ = token_->Subscribe(
      [this](const absl::Status& cause) { board_->PostFailure(cause); });
  wait_tracking_ = TrackWaits(view_, token_);
  if (std::ssize(board_->ranks()) < meeting.num_ranks()) {
    COTERIE_ASSIGN_OR_RETURN(inquest_, Inquest::Start(meeting, view_));
  }
  // Events keep the token, which must not keep the rest.
  token_->SetExaminer(
      [view = std::weak_ptr(view_),
       inquest = std::weak_ptr(inquest_)](const absl::Status& failure) {
        const std::shared_ptr<const CliqueView> alive = view.lock();
        return alive != nullptr ? Examine(failure, *alive, inquest.lock().get())
                                : failure;
      });
  if (board_->has_other_members()) {
    COTERIE_ASSIGN_OR_RETURN(sentinel_, PostSentinel(board_, token_));
  }
  return absl::OkStatus();
}

Health::~Health() {
  if (inquest_ != nullptr) inquest_->Stop();
}

absl::Status Health::Poison(const absl::Status& cause) const {
  COTERIE_RETURN_IF_ERROR(Check());
  // A rank may give up over a death that it has seen in another clique, and
  // must not take the blame for it here.
  if (std::vector<int> dead = board_->Find(Presence::kDead); !dead.empty())
    return token_->Fail(DeathError(std::move(dead)));
  return token_->Cancel(cause);
}

absl::Status Health::Fail(const absl::Status& failure) const {
  COTERIE_RETURN_IF_ERROR(Check());
  return token_->Fail(failure);
}

std::set<int> Health::FindGone() const {
  std::set<int> gone;
  for (const std::vector<int>& ranks :
       {board_->Find(Presence::kDead), board_->Find(Presence::kLeft),
        inquest_ != nullptr ? inquest_->gone_ranks() : std::vector<int>()}) {
    gone.insert(ranks.begin(), ranks.end());
  }
  return gone;
}

std::function<std::vector<int>()> Health::WatchProcesses() const {
  return [find_here = board_->WatchProcesses(),
          elsewhere = inquest_ != nullptr ? inquest_->gone_ranks()
                                          : std::vector<int>()] {
    std::vector<int> ended;
    std::ranges::set_union(find_here(), elsewhere, std::back_inserter(ended));
    return ended;
  };
}

}  // namespace coterie
