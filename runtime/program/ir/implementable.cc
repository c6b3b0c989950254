// Checks the kind, element type and layout of each operand.
#include "runtime/program/ir/implementable.h"

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/base/blame.h"
#include "runtime/base/element_type.h"
#include "runtime/base/refuse.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/norm_checks.h"

namespace coterie {
namespace {

using proto::Collective;

template <typename... Parts>
absl::Status CannotImplement(const Parts&... parts) {
  return absl::AbortedError(absl::StrCat(parts...));
}

absl::Status CheckDenseArray(const OperandShape& shape) {
  switch (shape.kind) {
    case OperandShape::kDense:
      break;
    case OperandShape::kSparse:
      return CannotImplement("it is sparse; convert it to a dense array");
    case OperandShape::kTuple:
      return CannotImplement(
          "it is a tuple; give each of its arrays as an operand");
    case OperandShape::kToken:
      return CannotImplement("it is a token, which has no data; leave it out");
    default:
      return Refuse("kind is ", shape.kind,
                    ", which is no COTERIE_SHAPE_* value");
  }
  if (proto::ElementType_IsValid(shape.element_type)) return absl::OkStatus();
  return CannotImplement("its element_type is ",
                         DescribeMissingType(shape.element_type),
                         "; bitcast or convert it");
}

absl::StatusOr<std::vector<int64_t>> LayoutOf(const OperandShape& shape) {
  if (std::ranges::any_of(shape.dimensions,
                          [](int64_t extent) { return extent < 0; }))
    return Refuse("dimensions has a negative extent");
  std::vector<int64_t> row_major(shape.dimensions.size());
  std::iota(row_major.rbegin(), row_major.rend(), 0);
  if (shape.minor_to_major.empty()) return row_major;
  if (!std::ranges::is_permutation(shape.minor_to_major, row_major))
    return Refuse("minor_to_major must list each dimension once");
  return std::vector(shape.minor_to_major.begin(), shape.minor_to_major.end());
}

// The ranks' blocks lie one after another in memory, so `dimension` must be the
// most major dimension whose extent is not 1.
absl::Status CheckMostMajor(const OperandShape& shape,
                            std::vector<int64_t> layout, int64_t dimension) {
  const auto place = std::ranges::find(layout, dimension);
  if (place == layout.end())
    return Refuse("dimension is ", dimension, ", but the shape has ",
                  layout.size(), " dimensions");
  const auto slower = std::find_if(place + 1, layout.end(), [&](int64_t other) {
    return shape.dimensions[other] != 1;
  });
  if (slower == layout.end() || std::ranges::count(shape.dimensions, 0) != 0)
    return absl::OkStatus();
  const std::string problem = absl::StrCat(
      "in [", absl::StrJoin(shape.dimensions, ","), "]{",
      absl::StrJoin(layout, ","), "}, dimension ", *slower,
      " is more major than dimension ", dimension, " and its extent is not 1");
  std::rotate(place, place + 1, layout.end());
  return CannotImplement(problem, "; give it the layout {",
                         absl::StrJoin(layout, ","), "}, or transpose it");
}

// The norm runs over the last dimension, whose elements must be adjacent.
absl::Status CheckRowsToNormalize(const OperandShape& shape, ElementType type,
                                  const std::vector<int64_t>& layout) {
  if (layout.empty() || layout.front() != std::ssize(layout) - 1) {
    return CannotImplement(
        "the norm runs over the last dimension, so that must be the most "
        "minor; reshape or transpose it");
  }
  const absl::Status status = CheckNormNumbers(type, shape.dimensions.back(),
                                               /*eps=*/0, /*weight_bias=*/0);
  return status.ok() ? status
                     : CannotImplement(status.message(),
                                       "; all-reduce it and normalize locally");
}

absl::Status CheckShapeSuits(Collective::Operation operation,
                             Reduction reduction, const OperandShape& shape,
                             int64_t dimension) {
  COTERIE_RETURN_IF_ERROR(CheckDenseArray(shape));
  COTERIE_ASSIGN_OR_RETURN(std::vector<int64_t> layout, LayoutOf(shape));
  const auto type = static_cast<ElementType>(shape.element_type);
  if (operation == Collective::ALL_REDUCE_RMS_NORM)
    return CheckRowsToNormalize(shape, type, layout);
  const bool scatters = operation == Collective::REDUCE_SCATTER;
  if ((scatters || operation == Collective::ALL_REDUCE) &&
      !HasMeaning(type, reduction)) {
    return CannotImplement(NameOf(reduction), " has no meaning for ",
                           NameOf(type),
                           "; convert it, or all-gather it and reduce locally");
  }
  if (scatters || operation == Collective::ALL_GATHER ||
      operation == Collective::ALL_TO_ALL)
    return CheckMostMajor(shape, std::move(layout), dimension);
  return absl::OkStatus();
}

}  // namespace

std::string DescribeMissingType(int32_t type) {
  if (type < 1 || type > kLastElementType)
    return absl::StrCat(type, ", which is no COTERIE_TYPE_* value");
  return absl::StrCat(NameOf(static_cast<ElementType>(type)),
                      ", which programs can move only as u8");
}

absl::Status CheckImplementable(Collective::Operation operation,
                                Collective::Reduction reduction,
                                absl::Span<const OperandShape> operands,
                                int64_t dimension) {
  if (operands.empty()) return Refuse("operands is empty");
  if (operation == Collective::ALL_REDUCE_RMS_NORM &&
      (operands.size() != 1 || reduction != Collective::SUM))
    return CannotImplement(
        "an all-reduce with a norm sums exactly one operand");
  for (size_t i = 0; i < operands.size(); ++i) {
    COTERIE_RETURN_IF_ERROR(
        Annotate(CheckShapeSuits(operation, static_cast<Reduction>(reduction),
                                 operands[i], dimension),
                 absl::StrCat("operands[", i, "]")));
  }
  return absl::OkStatus();
}

}  // namespace coterie
