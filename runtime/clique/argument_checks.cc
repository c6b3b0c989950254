#include "runtime/clique/argument_checks.h"

#include <string>

#include "absl/strings/str_cat.h"

namespace coterie {
namespace {

std::string ToString(Field field) {
  return field.index < 0 ? field.name
                         : absl::StrCat(field.name, "[", field.index, "]");
}

// Out of line, to keep the launch path short.
template <typename... Parts>
[[gnu::cold, gnu::noinline]] absl::Status Refuse(Field field,
                                                 const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(ToString(field), parts...));
}

bool Overlap(const Extent& a, const Extent& b) {
  return a.size != 0 && b.size != 0 && a.begin() < b.end() &&
         b.begin() < a.end();
}

}  // namespace

absl::StatusOr<Signature> CheckElements(Operation operation, Elements elements,
                                        int num_blocks) {
  if (elements.type < 1 || elements.type > kLastElementType) {
    return Refuse({"element_type"}, " is ", elements.type,
                  ", which is no COTERIE_TYPE_* value");
  }
  const auto type = static_cast<ElementType>(elements.type);
  ptrdiff_t size = 0;
  if (__builtin_mul_overflow(elements.count, SizeOf(type) * num_blocks,
                             &size)) {
    return Refuse({"count"}, " is ", elements.count,
                  ", which overflows as a size in bytes");
  }
  return Signature{
      .count = elements.count, .operation = operation, .type = type};
}

absl::StatusOr<Reduction> CheckReduction(int32_t reduction, ElementType type) {
  if (reduction < 0 || reduction > kLastReduction) {
    return Refuse({"reduction"}, " is ", reduction,
                  ", which is no COTERIE_REDUCTION_* value");
  }
  const auto known = static_cast<Reduction>(reduction);
  if (!HasMeaning(type, known)) {
    return Refuse({"reduction"}, " is ", NameOf(known),
                  ", which has no meaning for the element_type ", NameOf(type));
  }
  return known;
}

absl::Status CheckRank(Field field, int32_t rank, int num_ranks) {
  if (rank >= 0 && rank < num_ranks) return absl::OkStatus();
  return Refuse(field, " is ", rank, ", but the ranks are 0 to ",
                num_ranks - 1);
}

absl::StatusOr<Extent> CheckBuffer(Field field, Buffer buffer,
                                   const Signature& signature, int num_blocks) {
  const Extent extent = {
      field, static_cast<std::byte*>(const_cast<void*>(buffer.data)),
      signature.bytes() * num_blocks};
  if (extent.size == 0) return extent;
  if (buffer.data == nullptr) return Refuse(field, ".data is null");
  if (buffer.size < extent.size) {
    return Refuse(field, ".size is ", buffer.size, ", but count ",
                  signature.count, " of ", NameOf(signature.type), " needs ",
                  extent.size, " bytes");
  }
  const size_t alignment = InfoOf(signature.type).alignment;
  if ((extent.begin() & (alignment - 1)) != 0) {
    return Refuse(field, ".data is not aligned to ", alignment, " bytes, as ",
                  NameOf(signature.type), " needs");
  }
  if (extent.end() < extent.begin()) {
    return Refuse(field, " runs past the end of the address space");
  }
  return extent;
}

absl::Status CheckDisjoint(const Extent& a, const Extent& b) {
  if (!Overlap(a, b)) return absl::OkStatus();
  return Refuse(a.field, " overlaps ", ToString(b.field),
                ", and this call cannot work in place");
}

absl::Status CheckDisjointOrInPlace(const Extent& outer, const Extent& inner,
                                    size_t offset) {
  if (!Overlap(outer, inner) || inner.begin() == outer.begin() + offset) {
    return absl::OkStatus();
  }
  return Refuse(inner.field, " partly overlaps ", outer.field.name,
                "; in place, ", inner.field.name, " starts at byte ", offset,
                " of ", outer.field.name);
}

}  // namespace coterie
