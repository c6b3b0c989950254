// The encoding of what ranks tell each other through the store: little-endian
// 64-bit integers, and strings and lists that start with their length.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_WIRE_H_
#define COTERIE_RUNTIME_BOOTSTRAP_WIRE_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace coterie {

class WireWriter {
 public:
  WireWriter& Integer(int64_t value);
  WireWriter& String(absl::string_view value);
  WireWriter& Ranks(absl::Span<const int> ranks);
  WireWriter& Status(const absl::Status& status);

  std::string Finish() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Takes any bytes. Once they are found damaged every read gives zero or empty,
// so callers read on and ask Finish at the end.
class WireReader {
 public:
  explicit WireReader(absl::string_view bytes) : rest_(bytes) {}

  int64_t Integer();
  // The length of a list, which the bytes left can hold.
  size_t Length();
  std::string String();
  // Ascending, and each below `num_ranks`.
  std::vector<int> Ranks(int num_ranks);
  absl::Status Status(int num_ranks);

  // DataLoss unless all the bytes were read, and were well formed.
  absl::Status Finish() const;

 private:
  void MarkDamaged();

  absl::string_view rest_;
  bool is_damaged_ = false;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_WIRE_H_
