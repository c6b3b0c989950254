#include "runtime/base/blame.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace coterie {
namespace {

constexpr absl::string_view kRanksAtFault = "coterie/ranks_at_fault";

}  // namespace

absl::Status Blame(absl::Status status, std::vector<int> ranks) {
  if (ranks.empty()) return status;
  std::ranges::sort(ranks);
  // The fuzzer needs clang, whose version 14 cannot compile ranges::unique.
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  status.SetPayload(
      kRanksAtFault,
      absl::Cord(absl::string_view(reinterpret_cast<const char*>(ranks.data()),
                                   ranks.size() * sizeof(int))));
  return status;
}

std::vector<int> RanksAtFault(const absl::Status& status) {
  const auto payload = status.GetPayload(kRanksAtFault);
  if (!payload.has_value()) return {};
  const std::string bytes(*payload);
  std::vector<int> ranks(bytes.size() / sizeof(int));
  std::memcpy(ranks.data(), bytes.data(), bytes.size());
  return ranks;
}

absl::Status RebuildError(int64_t code, absl::string_view message,
                          std::vector<int> ranks_at_fault) {
  const bool is_known =
      code > 0 && code <= static_cast<int>(absl::StatusCode::kUnauthenticated);
  return Blame({is_known ? static_cast<absl::StatusCode>(code)
                         : absl::StatusCode::kUnknown,
                message},
               std::move(ranks_at_fault));
}

absl::Status Annotate(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  return Blame({status.code(), absl::StrCat(context, ": ", status.message())},
               RanksAtFault(status));
}

absl::Status Clone(const absl::Status& status) {
  return Blame({status.code(), status.message()}, RanksAtFault(status));
}

std::string FormatRanks(absl::Span<const int> ascending_ranks) {
  constexpr size_t kLongestText = 200;
  // Shorter runs read better spelled out.
  constexpr size_t kShortestRange = 8;

  const size_t size = ascending_ranks.size();
  std::string text = size == 1 ? "rank " : "ranks ";
  for (size_t first = 0; first < size;) {
    if (text.size() > kLongestText) {
      return absl::StrCat(text, " and ", size - first, " more");
    }
    size_t end = first + 1;
    while (end < size && ascending_ranks[end] == ascending_ranks[end - 1] + 1) {
      ++end;
    }
    absl::StrAppend(&text, first == 0 ? "" : ", ", ascending_ranks[first]);
    if (end - first >= kShortestRange) {
      absl::StrAppend(&text, "-", ascending_ranks[end - 1]);
      first = end;
    } else {
      ++first;
    }
  }
  return text;
}

std::vector<int> RanksInMask(uint64_t mask) {
  std::vector<int> ranks;
  for (; mask != 0; mask &= mask - 1) ranks.push_back(std::countr_zero(mask));
  return ranks;
}

}  // namespace coterie
