// Elects a member to list the survivors, and waits for its list.
#include "runtime/bootstrap/survivor_agreement.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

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
                    const SurvivorQuery& query)
      : config_(bootstrap.config()),
        members_(bootstrap.members()),
        name_(name),
        result_key_(name + "/result"),
        query_(query) {}

  absl::StatusOr<Survivors> Run(const CancellationToken& token) {
    gone_ = query_.find_gone();
    messages::SurvivorReport report;
    report.set_num_ranks(config_.num_ranks);
    for (const int rank : gone_) report.add_gone_ranks(rank);
    if (query_.incarnation.has_value())
      report.set_incarnation(*query_.incarnation);
    COTERIE_RETURN_IF_ERROR(config_.store->Put(ReportKey(config_.local_ranks),
                                               report.SerializeAsString()));
    for (Duration wait = Duration::zero();;) {
      COTERIE_ASSIGN_OR_RETURN(const auto result,
                               config_.store->Get(result_key_, wait));
      if (result.has_value()) return ParseSurvivors(*result, config_.num_ranks);
      COTERIE_RETURN_IF_ERROR(token.status());
      gone_.merge(query_.find_gone());
      const int place = NumEarlierCandidates();
      // Each member takes over a little later than the one before it, so that
      // two rarely decide at once.
      const bool is_overdue =
          Clock::now() >= deadline_.time() + std::min(place, 20) * kStagger;
      wait = config_.wait_slice();
      if (place > 0 && !is_overdue) continue;
      wait = Duration::zero();
      const absl::StatusOr<bool> is_complete = Collect(is_overdue);
      // An empty result reads as damaged, so the others fail too and do not
      // wait.
      if (absl::IsDataLoss(is_complete.status()))
        config_.store->PutFirst(result_key_, "").IgnoreError();
      COTERIE_RETURN_IF_ERROR(is_complete.status());
      if (*is_complete) COTERIE_RETURN_IF_ERROR(Decide());
    }
  }

 private:
  static constexpr Duration kStagger = std::chrono::milliseconds(100);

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

  // Reads the members' reports, and returns whether it is time to decide. It
  // blocks only on the first missing report, and then polls the rest, because a
  // later report may say that the missing member is gone.
  absl::StatusOr<bool> Collect(bool is_overdue) {
    Duration wait = is_overdue ? Duration::zero() : config_.wait_slice();
    for (const Member& member : members_) {
      if (reports_.contains(&member) || IsGone(member)) continue;
      COTERIE_ASSIGN_OR_RETURN(
          const auto value, config_.store->Get(ReportKey(member.ranks), wait));
      if (!value.has_value()) {
        wait = Duration::zero();
        continue;
      }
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

  absl::Status Decide() const {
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
    return config_.store->PutFirst(result_key_, survivors.SerializeAsString())
        .status();
  }

  const BootstrapConfig& config_;
  const std::vector<Member>& members_;
  const std::string name_;
  const std::string result_key_;
  const SurvivorQuery& query_;
  const Deadline deadline_{config_.timeout.get()};
  std::set<int> gone_;
  std::map<const Member*, messages::SurvivorReport> reports_;
};

}  // namespace

absl::StatusOr<Survivors> AgreeOnSurvivors(const BootstrapGroup& bootstrap,
                                           const std::string& name,
                                           const SurvivorQuery& query,
                                           const CancellationToken& token) {
  return SurvivorAgreement(bootstrap, name, query).Run(token);
}

}  // namespace coterie
