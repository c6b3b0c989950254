// Tells a compiler whether a collective on given shapes can become a thunk, as
// CheckImplementable does for XLA's collective thunks.
#ifndef COTERIE_RUNTIME_PROGRAM_IR_IMPLEMENTABLE_H_
#define COTERIE_RUNTIME_PROGRAM_IR_IMPLEMENTABLE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "runtime/program/ir/program.pb.h"

namespace coterie {

// An operand as a compiler sees it. coterie.h explains the fields.
struct OperandShape {
  // The values equal the C ABI's COTERIE_SHAPE_* constants.
  enum Kind : int32_t { kDense, kSparse, kTuple, kToken };

  absl::Span<const int64_t> dimensions;
  absl::Span<const int64_t> minor_to_major;  // Empty for row-major.
  int32_t element_type;
  int32_t kind;
};

// Returns Aborted, with advice on what to change, if the collective cannot be a
// thunk. Returns InvalidArgument if a shape or `dimension` is malformed.
// `dimension` is the dimension that is gathered or scattered.
absl::Status CheckImplementable(proto::Collective::Operation operation,
                                proto::Collective::Reduction reduction,
                                absl::Span<const OperandShape> operands,
                                int64_t dimension);

// Names an element type that programs lack, and says why it is refused.
std::string DescribeMissingType(int32_t type);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_PROGRAM_IR_IMPLEMENTABLE_H_
