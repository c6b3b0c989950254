// Lists the slices that a thunk reads and writes.
#ifndef COTERIE_RUNTIME_PROGRAM_IR_BUFFER_USES_H_
#define COTERIE_RUNTIME_PROGRAM_IR_BUFFER_USES_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "runtime/program/ir/program.pb.h"

namespace coterie {

// A slice that a thunk reads or writes.
struct BufferUse {
  // An allocation's number and an offset in it. Addresses compare by allocation
  // first, so slices of different allocations never overlap.
  using Address = std::pair<uint32_t, uint64_t>;

  Address begin() const { return {slice->allocation(), slice->offset()}; }
  Address end() const {
    return {slice->allocation(), slice->offset() + slice->size()};
  }
  bool is_empty() const { return slice->size() == 0; }
  bool Overlaps(const BufferUse& other) const {
    return std::max(begin(), other.begin()) < std::min(end(), other.end());
  }

  // The field that holds the slice, for errors: "operands[1].source".
  std::string FieldName() const;

  const proto::Slice* slice;
  bool is_written;
  const char* list;  // The repeated field that holds the slice, or null.
  int index;
  const char* field;
};

// The uses point into `thunk`, which must outlive them. A metadata thunk's
// parameters are not uses, because the thunk takes only their addresses.
std::vector<BufferUse> BufferUsesOf(const proto::Thunk& thunk);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_PROGRAM_IR_BUFFER_USES_H_
