// Protobuf's wire format, for bytes that no builder would write.
#ifndef COTERIE_TESTS_SUPPORT_WIRE_BYTES_H_
#define COTERIE_TESTS_SUPPORT_WIRE_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace coterie::test {

inline std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string IntegerField(int number, uint64_t value) {
  return Varint(number << 3) + Varint(value);
}

inline std::string BytesField(int number, const std::string& bytes) {
  return Varint(number << 3 | 2) + Varint(bytes.size()) + bytes;
}

inline std::string Repeat(const std::string& part, size_t times) {
  std::string whole;
  whole.reserve(part.size() * times);
  while (times-- > 0) whole += part;
  return whole;
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_WIRE_BYTES_H_
