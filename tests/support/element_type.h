// The element types, described from their published formats and independently
// of the plugin's own tables.
#ifndef COTERIE_TESTS_SUPPORT_ELEMENT_TYPE_H_
#define COTERIE_TESTS_SUPPORT_ELEMENT_TYPE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "coterie/coterie.h"

namespace coterie::test {

using Bytes = std::vector<uint8_t>;

// An element is one scalar, or two if it is complex. Scalars travel as their
// bits, in the low end of a uint64_t.
struct ElementType {
  enum Kind : uint8_t {
    kBool,
    kSigned,
    kUnsigned,
    kReal,
    kComplex,
    kMovedOnly
  };

  bool is_float() const { return kind == kReal || kind == kComplex; }
  size_t scalars() const { return kind == kComplex ? 2 : 1; }
  size_t size() const { return scalar_size * scalars(); }
  uint64_t sign_bit() const { return uint64_t{1} << (8 * scalar_size - 1); }

  // Whether the reduction has a meaning for this type.
  bool Has(Coterie_Reduction reduction) const;

  uint64_t Load(const Bytes& bytes, size_t scalar_index) const;
  void Store(uint64_t bits, Bytes& bytes, size_t scalar_index) const;

  // For floats only. Decode is exact, and Encode rounds to nearest even.
  uint64_t LargestFinite() const;
  double Decode(uint64_t bits) const;
  uint64_t Encode(double value) const;

  Coterie_ElementType id = 0;
  const char* name = "";
  Kind kind = kBool;
  size_t scalar_size = 0;
  int mantissa_bits = 0;
};

std::span<const ElementType> AllTypes();
const ElementType& TypeOf(Coterie_ElementType id);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_ELEMENT_TYPE_H_
