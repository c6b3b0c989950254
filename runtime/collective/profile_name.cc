// Implements ProfileName.
#include "runtime/collective/profile_name.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"

namespace coterie {
namespace {

constexpr char kProfilePrefix[] = "coterie::";

const char* DirectionOf(const Transfer& transfer) {
  return transfer.is_send ? "send" : "recv";
}

}  // namespace

std::string ProfileName(const Transfer& transfer) {
  return absl::StrCat(kProfilePrefix, DirectionOf(transfer));
}

std::string ProfileName(const Batch& batch) {
  std::vector<absl::string_view> kinds;
  const auto add = [&](absl::string_view kind) {
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  };
  for (const Collective& call : batch.collectives)
    add(NameOf(call.signature.operation));
  for (const Transfer& transfer : batch.transfers) add(DirectionOf(transfer));
  for (const OneSided& call : batch.one_sided) add(NameOf(call.kind));
  // A rank's transfers to itself have become copies.
  if (kinds.empty()) add("copy");
  if (batch.collectives.size() + batch.transfers.size() +
          batch.one_sided.size() <=
      1)
    return absl::StrCat(kProfilePrefix, kinds[0]);
  return absl::StrCat(kProfilePrefix, "group(", absl::StrJoin(kinds, ", "),
                      ")");
}

}  // namespace coterie
