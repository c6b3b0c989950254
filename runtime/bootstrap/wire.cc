#include "runtime/bootstrap/wire.h"

#include <bit>
#include <cstring>

#include "runtime/base/blame.h"

namespace coterie {

static_assert(std::endian::native == std::endian::little);

WireWriter& WireWriter::Integer(int64_t value) {
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  return *this;
}

WireWriter& WireWriter::String(absl::string_view value) {
  Integer(std::ssize(value));
  bytes_.append(value.data(), value.size());
  return *this;
}

WireWriter& WireWriter::Ranks(absl::Span<const int> ranks) {
  Integer(std::ssize(ranks));
  for (const int rank : ranks) Integer(rank);
  return *this;
}

WireWriter& WireWriter::Status(const absl::Status& status) {
  Integer(static_cast<int>(status.code()));
  return status.ok() ? *this
                     : String(status.message()).Ranks(RanksAtFault(status));
}

int64_t WireReader::Integer() {
  int64_t value = 0;
  if (rest_.size() < sizeof value) {
    MarkDamaged();
  } else {
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_.remove_prefix(sizeof value);
  }
  return value;
}

size_t WireReader::Length() {
  const auto length = static_cast<size_t>(Integer());
  if (length <= rest_.size()) return length;
  MarkDamaged();
  return 0;
}

std::string WireReader::String() {
  const size_t length = Length();
  std::string value(rest_.substr(0, length));
  rest_.remove_prefix(length);
  return value;
}

std::vector<int> WireReader::Ranks(int num_ranks) {
  std::vector<int> ranks;
  for (size_t left = Length(); left > 0 && !is_damaged_; --left) {
    const int64_t rank = Integer();
    if (rank >= num_ranks || rank <= (ranks.empty() ? -1 : ranks.back())) {
      MarkDamaged();
    }
    ranks.push_back(static_cast<int>(rank));
  }
  if (is_damaged_) ranks.clear();
  return ranks;
}

absl::Status WireReader::Status(int num_ranks) {
  const int64_t code = Integer();
  if (code == 0) return absl::OkStatus();
  const std::string message = String();
  return RebuildError(code, message, Ranks(num_ranks));
}

absl::Status WireReader::Finish() const {
  if (!is_damaged_ && rest_.empty()) return absl::OkStatus();
  return absl::DataLossError("the store holds a damaged value");
}

void WireReader::MarkDamaged() {
  is_damaged_ = true;
  rest_ = {};
}

}  // namespace coterie
