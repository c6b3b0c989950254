// Part of coterie/coterie.hpp: typed views of a call's buffers.
#ifndef COTERIE_CLIENT_SPAN_HPP_
#define COTERIE_CLIENT_SPAN_HPP_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>
#include <utility>

#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

namespace internal {

// The type of each part of a complex number, or void for any other type. Asking
// for imag() spares every user the time to compile <complex>.
template <typename T, typename = void>
struct PartOf {
  using type = void;
};
template <typename T>
struct PartOf<T,
              std::enable_if_t<sizeof(T) ==
                               2 * sizeof(std::declval<const T&>().imag())>> {
  using type = std::decay_t<decltype(std::declval<const T&>().imag())>;
};

// Zero stands for a type that the plugin does not know.
template <typename T>
constexpr Coterie_ElementType BuiltInElementType() {
  if constexpr (std::is_same_v<T, bool>) {
    return COTERIE_TYPE_BOOL;
  } else if constexpr (std::is_same_v<T, std::byte> ||
                       std::is_same_v<T, char>) {
    // The sign of char differs between machines, and ranks must agree.
    return COTERIE_TYPE_U8;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? COTERIE_TYPE_S8 : COTERIE_TYPE_U8;
    if (sizeof(T) == 2) return kSigned ? COTERIE_TYPE_S16 : COTERIE_TYPE_U16;
    if (sizeof(T) == 4) return kSigned ? COTERIE_TYPE_S32 : COTERIE_TYPE_U32;
    if (sizeof(T) == 8) return kSigned ? COTERIE_TYPE_S64 : COTERIE_TYPE_U64;
  } else if constexpr (std::is_same_v<T, float>) {
    return COTERIE_TYPE_F32;
  } else if constexpr (std::is_same_v<T, double>) {
    return COTERIE_TYPE_F64;
  } else if constexpr (std::is_same_v<typename PartOf<T>::type, float>) {
    return COTERIE_TYPE_C64;
  } else if constexpr (std::is_same_v<typename PartOf<T>::type, double>) {
    return COTERIE_TYPE_C128;
  }
  return 0;
}

template <typename Range>
using DataOf = decltype(std::data(std::declval<Range&>()));

// Whether the elements of a Range&& outlive the expression. That holds for a
// named range, and for a view such as std::span, but not for a temporary
// container.
template <typename Range>
constexpr bool kOutlivesCall =
    std::is_lvalue_reference_v<Range> ||
    (std::is_trivially_copyable_v<Range> &&
     std::is_constructible_v<Range, DataOf<Range>, size_t>);

}  // namespace internal

// The element type of T. It is defined for bool, the integers, float, double
// and their std::complex. std::byte and char count as u8. Specialize it for a
// type of your own, such as __nv_bfloat16.
template <typename T>
inline constexpr Coterie_ElementType kElementType =
    internal::BuiltInElementType<T>();

// A view of contiguous elements, which knows their type. It does not own them
// and never reads them, so they may be in a GPU's memory. Use it through its
// aliases, Span and ConstSpan.
template <typename Void>
class BasicSpan {
 public:
  // No buffer, for an argument that this rank's part of a call does not use.
  BasicSpan() = default;

  // `count` elements from `data` on.
  template <typename T,
            typename = std::enable_if_t<std::is_convertible_v<T*, Void*>>>
  BasicSpan(T* data, size_t count)
      : BasicSpan(data, count, kElementType<std::remove_const_t<T>>,
                  sizeof(T)) {
    static_assert(kElementType<std::remove_const_t<T>> != 0,
                  "specialize coterie::client::kElementType for this type");
  }

  // All of a C array, a std::array, a std::vector, a std::span or the like.
  template <typename Range,
            typename = std::enable_if_t<
                std::is_convertible_v<internal::DataOf<Range>, Void*>>,
            typename = std::enable_if_t<internal::kOutlivesCall<Range>>>
  BasicSpan(Range&& range)  // NOLINT(google-explicit-constructor)
      : BasicSpan(std::data(range), std::size(range)) {}

  // `count` elements of `element_size` bytes each, whose type is known only at
  // run time, as a framework's tensors are.
  BasicSpan(Void* data, size_t count, Coterie_ElementType element_type,
            size_t element_size)
      : data_(data),
        count_(count),
        element_type_(element_type),
        element_size_(element_size) {}

  // A Span converts to a ConstSpan.
  template <typename Other,
            typename = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicSpan(BasicSpan<Other> other)  // NOLINT(google-explicit-constructor)
      : BasicSpan(other.address(), other.count(), other.element_type(),
                  other.element_size()) {}

  Void* address() const { return data_; }
  size_t count() const { return count_; }
  Coterie_ElementType element_type() const { return element_type_; }
  size_t element_size() const { return element_size_; }
  size_t size_bytes() const { return count_ * element_size_; }

 private:
  Void* data_ = nullptr;
  size_t count_ = 0;
  Coterie_ElementType element_type_ = 0;
  size_t element_size_ = 0;
};

// Elements that a call may write.
using Span = BasicSpan<void>;
// Elements that a call only reads.
using ConstSpan = BasicSpan<const void>;

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_SPAN_HPP_
