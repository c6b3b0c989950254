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
constexpr absl::string_view kDevicesAtFault = "coterie/devices_at_fault";

template <typename T>
absl::Status WithIds(absl::Status status, absl::string_view payload_name,
                     std::vector<T> ids) {
  if (ids.empty()) return status;
  std::ranges::sort(ids);
  // The fuzzer needs clang, whose version 14 cannot compile ranges::unique.
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  status.SetPayload(
      payload_name,
      absl::Cord(absl::string_view(reinterpret_cast<const char*>(ids.data()),
                                   ids.size() * sizeof(T))));
  return status;
}

template <typename T>
std::vector<T> IdsOf(const absl::Status& status,
                     absl::string_view payload_name) {
  const auto payload = status.GetPayload(payload_name);
  if (!payload.has_value()) return {};
  const std::string bytes(*payload);
  std::vector<T> ids(bytes.size() / sizeof(T));
  std::memcpy(ids.data(), bytes.data(), bytes.size());
  return ids;
}

// `status` with another message. The two share no memory.
absl::Status Reword(const absl::Status& status, absl::string_view message) {
  return WithIds(Blame({status.code(), message}, RanksAtFault(status)),
                 kDevicesAtFault, DevicesAtFault(status));
}

}  // namespace

absl::Status Blame(absl::Status status, std::vector<int> ranks) {
  return WithIds(std::move(status), kRanksAtFault, std::move(ranks));
}

std::vector<int> RanksAtFault(const absl::Status& status) {
  return IdsOf<int>(status, kRanksAtFault);
}

absl::Status BlameDevices(absl::Status status,
                          absl::Span<const int64_t> devices) {
  std::vector<int64_t> at_fault;
  for (const int rank : RanksAtFault(status)) {
    if (rank >= 0 && rank < std::ssize(devices))
      at_fault.push_back(devices[rank]);
  }
  return WithIds(std::move(status), kDevicesAtFault, std::move(at_fault));
}

std::vector<int64_t> DevicesAtFault(const absl::Status& status) {
  return IdsOf<int64_t>(status, kDevicesAtFault);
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
  return Reword(status, absl::StrCat(context, ": ", status.message()));
}

absl::Status Clone(const absl::Status& status) {
  return Reword(status, status.message());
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
