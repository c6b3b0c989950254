#include "runtime/clique/clique.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/bulletin_board.h"
#include "runtime/bootstrap/meeting.h"

namespace coterie {
namespace {

absl::Status CancelledBy(const CliqueKey& key, absl::string_view how) {
  return Blame(absl::CancelledError(absl::StrCat(FormatRanks(key.local_ranks()),
                                                 " cancelled ", how)),
               key.local_ranks());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Clique>> Clique::Create(
    std::shared_ptr<CliqueEnvironment> environment, CliqueKey key,
    std::vector<int> device_ordinals) {
  std::unique_ptr<Clique> clique(
      new Clique(std::move(environment), std::move(key)));
  COTERIE_RETURN_IF_ERROR(clique->Connect(std::move(device_ordinals)));
  clique->environment_->logger.Log(LogLevel::kInfo, "created ",
                                   clique->DebugString());
  return clique;
}

Clique::Clique(std::shared_ptr<CliqueEnvironment> environment, CliqueKey key)
    : environment_(std::move(environment)),
      key_(std::move(key)),
      token_(std::make_shared<CancellationToken>()),
      cancel_with_client_(
          environment_->token.Subscribe([this](const absl::Status&) {
            token_->Cancel(CancelledBy(key_, "the client")).IgnoreError();
          })) {}

absl::Status Clique::Connect(std::vector<int> device_ordinals) {
  COTERIE_RETURN_IF_ERROR(token_->status());
  const Options& options = environment_->options;
  const Seat seat = {environment_->store, key_.num_ranks(), key_.local_ranks(),
                     options.timeout, token_};
  COTERIE_ASSIGN_OR_RETURN(meeting_, Meeting::Join(seat, key_.SharedName(),
                                                   SharedOptionsOf(options)));

  CliqueSetup setup = {*meeting_, std::move(device_ordinals), options,
                       environment_->logger, token_};
  if (meeting_->CheckOnOneMachine("the board").ok()) {
    COTERIE_ASSIGN_OR_RETURN(setup.board, BulletinBoard::Create(*meeting_));
  }
  health_ = std::make_unique<Health>(token_, setup.board);

  COTERIE_ASSIGN_OR_RETURN(auto communicators,
                           environment_->backend->Connect(setup));
  for (size_t i = 0; i < communicators.size(); ++i) {
    ranks_.emplace_back(std::move(communicators[i]), *health_, *meeting_,
                        key_.local_ranks()[i], setup.device_ordinals[i]);
  }
  paths_ = std::move(setup.paths);
  return absl::OkStatus();
}

std::string Clique::DebugString() const {
  std::string text =
      absl::StrCat("clique {", key_.ToString(),
                   "; backend=", NameOf(environment_->options.backend));
  for (const Capability& path : paths_) {
    absl::StrAppend(&text, "; ", path.available ? "" : "no ", path.name, ": ",
                    path.detail);
  }
  return text + "}";
}

absl::StatusOr<LocalRank*> Clique::FindRank(int rank) {
  const auto found = std::ranges::find(ranks_, rank, &LocalRank::rank);
  if (found != ranks_.end()) return &*found;
  return absl::InvalidArgumentError(
      absl::StrCat("rank is ", rank, ", but this clique holds only ",
                   FormatRanks(key_.local_ranks())));
}

absl::Status Clique::CheckHealth() {
  for (const LocalRank& rank : ranks_) rank.communicator().Poll();
  absl::Status health = health_->Check();
  if (!health.ok() && !has_logged_failure_.test_and_set()) {
    environment_->logger.Log(
        absl::IsCancelled(health) ? LogLevel::kInfo : LogLevel::kError,
        "clique {", key_.ToString(), "} is poisoned: ", health.message());
  }
  return health;
}

void Clique::Cancel() {
  // So that work which has ended well is not taken to have been cancelled.
  for (const LocalRank& rank : ranks_) rank.communicator().Poll();
  health_->Poison(CancelledBy(key_, "the clique"));
}

void Clique::Sweep() {
  for (const LocalRank& rank : ranks_) rank.communicator().Sweep();
}

bool Clique::IsIdle() {
  return std::ranges::all_of(ranks_, [](const LocalRank& rank) {
    return rank.communicator().IsIdle();
  });
}

}  // namespace coterie
