// Encodes contributions as a version header followed by a protobuf message.
//
// Every release must be able to read the header of every other, so its form can
// never change. It consists of little-endian 64-bit integers: a magic number,
// the protocol version, the number of ranks in the first contribution (0 for an
// error), and then those ranks.
#include "runtime/bootstrap/contribution.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"
#include "runtime/bootstrap/protocol.h"
#include "runtime/bootstrap/store.h"

namespace coterie {
namespace {

static_assert(std::endian::native == std::endian::little);

// "COTERIE", so that garbage is not mistaken for another protocol version.
constexpr int64_t kMagic = 0x45495245544f43;

std::string VersionHeader(const std::vector<int>& ranks) {
  std::vector<int64_t> words = {kMagic, ProtocolVersion(), std::ssize(ranks)};
  words.insert(words.end(), ranks.begin(), ranks.end());
  return {reinterpret_cast<const char*>(words.data()),
          words.size() * sizeof(int64_t)};
}

// Returns -1, which no field of a header can be, if the bytes have run out.
int64_t ConsumeWord(absl::string_view& bytes) {
  int64_t word = -1;
  if (bytes.size() < sizeof word) return word;
  std::memcpy(&word, bytes.data(), sizeof word);
  bytes.remove_prefix(sizeof word);
  return word;
}

// Returns nothing unless the list holds ascending ranks of the clique.
std::optional<std::vector<int>> ConsumeRanks(absl::string_view& bytes,
                                             int num_ranks) {
  const int64_t count = ConsumeWord(bytes);
  if (count < 0) return std::nullopt;
  std::vector<int> ranks;
  while (std::ssize(ranks) < count) {
    const int64_t rank = ConsumeWord(bytes);
    if (rank <= (ranks.empty() ? -1 : ranks.back()) || rank >= num_ranks)
      return std::nullopt;
    ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

}  // namespace

std::string SerializeContributions(const Contributions& contributions) {
  messages::Contributions message;
  *message.mutable_status() = ToMessage(contributions.status());
  if (!contributions.ok())
    return VersionHeader({}) + message.SerializeAsString();

  absl::string_view previous;
  for (const Contribution& contribution : *contributions) {
    messages::Contribution& entry = *message.add_contributions();
    for (const int rank : contribution.ranks) entry.add_ranks(rank);
    if (!contribution.status.ok())
      *entry.mutable_status() = ToMessage(contribution.status);
    const std::string& payload = contribution.payload;
    const size_t shared =
        std::ranges::mismatch(payload, previous).in1 - payload.begin();
    if (shared > 0) entry.set_shared_prefix_size(static_cast<uint32_t>(shared));
    if (shared < payload.size()) entry.set_payload(payload.substr(shared));
    previous = payload;
    if (message.contributions_size() == 1 ||
        contribution.phase != contributions->front().phase)
      entry.set_phase(contribution.phase);
  }
  std::string value = VersionHeader(contributions->front().ranks);
  message.AppendToString(&value);
  return value;
}

Contributions ParseContributions(absl::string_view value, int num_ranks) {
  const int64_t magic = ConsumeWord(value);
  const int64_t version = ConsumeWord(value);
  if (magic != kMagic || version < 0) {
    return absl::DataLossError(
        "the store holds a value that is damaged or not Coterie's");
  }
  std::optional<std::vector<int>> senders = ConsumeRanks(value, num_ranks);
  if (version != ProtocolVersion()) {
    absl::Status mismatch = absl::FailedPreconditionError(
        absl::StrCat("the ranks' plugins speak different protocols, versions ",
                     ProtocolVersion(), " and ", version));
    if (!senders.has_value() || senders->empty()) return mismatch;
    return std::vector{Contribution{*std::move(senders), mismatch}};
  }
  if (!senders.has_value()) return DamagedValueError();

  COTERIE_ASSIGN_OR_RETURN(
      const auto message,
      ParseMessage<messages::Contributions>(value, num_ranks));
  COTERIE_RETURN_IF_ERROR(FromMessage(message.status(), num_ranks));
  std::vector<Contribution> contributions;
  contributions.reserve(message.contributions_size());
  size_t total_size = 0;
  for (const messages::Contribution& entry : message.contributions()) {
    COTERIE_ASSIGN_OR_RETURN(std::vector<int> ranks,
                             ParseRanks(entry.ranks(), num_ranks));
    if (ranks.empty()) return DamagedValueError();
    absl::string_view previous;
    if (!contributions.empty()) previous = contributions.back().payload;
    const size_t shared = entry.shared_prefix_size();
    // The limit keeps a small value from expanding into much memory.
    total_size += shared + entry.payload().size();
    if (shared > previous.size() || total_size > Store::kMaxValueSize)
      return DamagedValueError();
    contributions.push_back(
        {std::move(ranks), FromMessage(entry.status(), num_ranks),
         absl::StrCat(previous.substr(0, shared), entry.payload()),
         (entry.has_phase() ? entry : message.contributions(0)).phase()});
  }
  if (contributions.empty()) return DamagedValueError();
  return contributions;
}

}  // namespace coterie
