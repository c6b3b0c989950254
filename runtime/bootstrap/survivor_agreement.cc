// Elects a member to list the survivors, and waits for its list.
#include "runtime/bootstrap/survivor_agreement.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/bootstrap/store_poller.h"

namespace coterie {
namespace {

absl::StatusOr<Survivors> ParseSurvivors(const std::string& value,
                                         int num_ranks) {
  COTERIE_ASSIGN_OR_RETURN(const auto message,
                           ParseMessage<messages::Survivors>(value));
  if (message.num_ranks() != num_ranks) return DamagedValueError();
  COTERIE_ASSIGN_OR_RETURN(const std::vector<int> ranks,
                           ParseRanks(message.ranks(), num_ranks));
  return Survivors{
      ranks, {message.incarnations().begin(), message.incarnations().end()}};
}

class SurvivorAgreement {
 public:
  SurvivorAgreement(const BootstrapGroup& bootstrap, const std::string& name,
                    const SurvivorQuery& query, const CancellationToken& token)
      : config_(bootstrap.config()),
        members_(bootstrap.members()),
        name_(name),
        result_key_(name + "/result"),
        query_(query),
        token_(token) {}

  absl::StatusOr<Survivors> Run() {
    gone_ = query_.find_gone();
    messages::SurvivorReport report;
    report.set_num_ranks(config_.num_ranks);
    for (const int rank : gone_) report.add_gone_ranks(rank);
    if (query_.incarnation.has_value())
      report.set_incarnation(*query_.incarnation);
    const std::string report_key = ReportKey(config_.local_ranks);
    COTERIE_RETURN_IF_ERROR(
        store_->Put(report_key, report.SerializeAsString()));
    COTERIE_ASSIGN_OR_RETURN(const std::string result, AwaitResult());
    // The result stays, for members that come late.
    store_->Forget(report_key);
    return ParseSurvivors(result, config_.num_ranks);
  }

 private:
  static constexpr Duration kStagger = std::chrono::milliseconds(100);

  absl::StatusOr<std::string> AwaitResult() {
    StorePoller result_poller(static_cast<int>(members_.size()));
    StorePoller report_poller(/*num_waiters=*/1);
    for (Deadline next_check(Duration::zero());;) {
      const int place = NumEarlierCandidates();
      // Each member takes over a little later than the one before it, so that
      // two rarely decide at once.
      const Deadline turn(deadline_.time() + std::min(place, 20) * kStagger -
                          Clock::now());
      const bool is_overdue = turn.HasPassed();
      const bool collects = place == 0 || is_overdue;
      if (!collects || is_overdue || next_check.HasPassed()) {
        next_check = Deadline(config_.check_period());
        COTERIE_ASSIGN_OR_RETURN(
            const auto result,
            collects ? store_->TryGet(result_key_)
                     : result_poller.Poll(*store_, result_key_, turn));
        if (result.has_value()) return *result;
      }
      COTERIE_RETURN_IF_ERROR(token_.status());
      gone_.merge(query_.find_gone());
      if (!collects) continue;
      const absl::StatusOr<bool> is_complete =
          Collect(report_poller, is_overdue);
      // An empty result reads as damaged, so the others fail too and do not
      // wait.
      if (absl::IsDataLoss(is_complete.status()))
        store_->PutFirst(result_key_, "").IgnoreError();
      COTERIE_RETURN_IF_ERROR(is_complete.status());
      if (*is_complete) return Decide();
    }
  }

  std::string ReportKey(const std::vector<int>& ranks) const {
    return absl::StrCat(name_, "/answer/", ranks[0]);
  }

  bool IsGone(const Member& member) const {
    return std::ranges::all_of(member.ranks,
                               [&](int rank) { return gone_.contains(rank); });
  }

  // How many members come before this one as candidates to decide.
  int NumEarlierCandidates() const {
    return static_cast<int>(
        std::ranges::count_if(members_, [&](const Member& member) {
          return member.ranks[0] < config_.local_ranks[0] && !IsGone(member);
        }));
  }

  // Reads the members' reports, and returns whether it is time to decide.
  // Before the deadline it stops at the first missing report. The next call
  // goes on from the member after that, because a later report may say that the
  // missing member is gone.
  absl::StatusOr<bool> Collect(StorePoller& poller, bool is_overdue) {
    for (size_t i = 0; i < members_.size(); ++i) {
      const Member& member = members_[next_member_];
      if (reports_.contains(&member) || IsGone(member)) {
        next_member_ = (next_member_ + 1) % members_.size();
        continue;
      }
      COTERIE_ASSIGN_OR_RETURN(
          const auto value,
          poller.Poll(*store_, ReportKey(member.ranks), deadline_));
      if (poller.has_asked())
        next_member_ = (next_member_ + 1) % members_.size();
      if (!value.has_value() && !is_overdue) return false;
      if (!value.has_value()) continue;
      COTERIE_ASSIGN_OR_RETURN(auto report,
                               ParseMessage<messages::SurvivorReport>(*value));
      if (report.num_ranks() != config_.num_ranks) return DamagedValueError();
      COTERIE_ASSIGN_OR_RETURN(
          const std::vector<int> gone,
          ParseRanks(report.gone_ranks(), config_.num_ranks));
      gone_.insert(gone.begin(), gone.end());
      reports_[&member] = std::move(report);
    }
    return is_overdue ||
           std::ranges::all_of(members_, [&](const Member& member) {
             return reports_.contains(&member) || IsGone(member);
           });
  }

  absl::StatusOr<std::string> Decide() const {
    messages::Survivors survivors;
    survivors.set_num_ranks(config_.num_ranks);
    for (const auto& [member, report] : reports_) {
      if (IsGone(*member)) continue;
      for (const int rank : member->ranks) {
        if (!gone_.contains(rank)) survivors.add_ranks(rank);
      }
      if (report.has_incarnation())
        survivors.add_incarnations(report.incarnation());
    }
    std::sort(survivors.mutable_ranks()->begin(),
              survivors.mutable_ranks()->end());
    return store_->PutFirst(result_key_, survivors.SerializeAsString());
  }

  const BootstrapConfig& config_;
  const std::vector<Member>& members_;
  const std::string name_;
  const std::string result_key_;
  const SurvivorQuery& query_;
  const CancellationToken& token_;
  const Deadline deadline_{config_.timeout.get()};
  const std::shared_ptr<Store> store_ =
      config_.store->WithDeadline(deadline_, token_);
  size_t next_member_ = 0;  // Whose report Collect looks for next.
  std::set<int> gone_;
  std::map<const Member*, messages::SurvivorReport> reports_;
};

}  // namespace

absl::StatusOr<Survivors> AgreeOnSurvivors(const BootstrapGroup& bootstrap,
                                           const std::string& name,
                                           const SurvivorQuery& query,
                                           const CancellationToken& token) {
  return SurvivorAgreement(bootstrap, name, query, token).Run();
}

}  // namespace coterie
