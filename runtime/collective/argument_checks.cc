// Composes the errors of the argument checks, and finds overlapping buffers.
#include "runtime/collective/argument_checks.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"

namespace coterie {
namespace {

std::string DescribeField(Field field) {
  return field.index < 0 ? field.name
                         : absl::StrCat(field.name, "[", field.index, "]");
}

template <typename... Parts>
absl::Status RefuseField(Field field, const Parts&... parts) {
  return absl::InvalidArgumentError(
      absl::StrCat(DescribeField(field), parts...));
}

// Recognizes the usual valid case without sorting: the outputs are in address
// order, and all inputs lie before them or all lie after them.
bool AreOutputsInOrderAndApart(absl::Span<const Extent> extents) {
  uintptr_t inputs_begin = UINTPTR_MAX;
  uintptr_t inputs_end = 0;
  uintptr_t outputs_begin = UINTPTR_MAX;
  uintptr_t outputs_end = 0;
  for (const Extent& extent : extents) {
    if (extent.field.is_input) {
      inputs_begin = std::min(inputs_begin, extent.begin());
      inputs_end = std::max(inputs_end, extent.end());
    } else {
      if (extent.begin() < outputs_end) return false;
      outputs_begin = std::min(outputs_begin, extent.begin());
      outputs_end = extent.end();
    }
  }
  return inputs_end <= outputs_begin || outputs_end <= inputs_begin;
}

}  // namespace

absl::Status ElementsError(Elements elements) {
  if (elements.type < 1 || elements.type > kLastElementType) {
    return RefuseField({"element_type"}, " is ", elements.type,
                       ", which is no COTERIE_TYPE_* value");
  }
  return RefuseField({"count"}, " is ", elements.count,
                     ", which overflows as a size in bytes");
}

absl::Status ReductionError(int32_t reduction, ElementType type) {
  if (reduction < 0 || reduction > kLastReduction) {
    return RefuseField({"reduction"}, " is ", reduction,
                       ", which is no COTERIE_REDUCTION_* value");
  }
  const auto known = static_cast<Reduction>(reduction);
  const char* reason = "";
  if (!IsReducible(type)) {
    reason = "; that type can be moved, but not reduced";
  } else if (IsBitwise(known)) {
    reason = "; bitwise reductions take only integers and bool";
  }
  return RefuseField({"reduction"}, " is ", NameOf(known),
                     ", which has no meaning for the element_type ",
                     NameOf(type), reason);
}

absl::Status RankError(Field field, int32_t rank, int num_ranks) {
  return RefuseField(field, " is ", rank, ", but the ranks are 0 to ",
                     num_ranks - 1);
}

absl::Status BufferError(Field field, Buffer buffer, Elements elements,
                         size_t size) {
  const ElementInfo& type = InfoOf(static_cast<ElementType>(elements.type));
  if (buffer.data == nullptr) return RefuseField(field, ".data is null");
  if (buffer.size < size) {
    return RefuseField(field, ".size is ", buffer.size, ", but count ",
                       elements.count, " of ", type.name, " needs ", size,
                       " bytes");
  }
  if (reinterpret_cast<uintptr_t>(buffer.data) % type.alignment != 0) {
    return RefuseField(field, ".data is not aligned to ", type.alignment,
                       " bytes, as ", type.name, " needs");
  }
  return RefuseField(field, " runs past the end of the address space");
}

absl::Status OverlapError(Field a, Field b) {
  return RefuseField(a, " overlaps ", DescribeField(b),
                     ", and this call cannot work in place");
}

absl::Status PartialOverlapError(Field outer, Field inner, size_t offset) {
  return RefuseField(inner, " partly overlaps ", outer.name, "; in place, ",
                     inner.name, " starts at byte ", offset, " of ",
                     outer.name);
}

// It is enough to visit the extents in address order, and compare each with the
// earlier extent that ends last. An extent that overlaps any earlier extent
// also overlaps that one. If both are inputs, no error is missed: an earlier
// output that reached this far would overlap the earlier input too, and would
// already have failed the check.
absl::Status CheckOutputsDisjoint(absl::Span<Extent> extents) {
  if (AreOutputsInOrderAndApart(extents)) return absl::OkStatus();
  std::ranges::sort(extents, {}, &Extent::begin);
  const Extent* furthest = nullptr;
  for (const Extent& extent : extents) {
    if (furthest != nullptr && extent.begin() < furthest->end() &&
        !(furthest->field.is_input && extent.field.is_input)) {
      return OverlapError(furthest->field, extent.field);
    }
    if (furthest == nullptr || extent.end() > furthest->end())
      furthest = &extent;
  }
  return absl::OkStatus();
}

}  // namespace coterie
