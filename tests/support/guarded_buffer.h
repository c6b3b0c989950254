// Device memory with guard bytes on both sides.
#ifndef COTERIE_TESTS_SUPPORT_GUARDED_BUFFER_H_
#define COTERIE_TESTS_SUPPORT_GUARDED_BUFFER_H_

#include <cstddef>

#include "clients/common/device.h"
#include "coterie/coterie.h"
#include "tests/support/element_type.h"
#include "tests/support/rank.h"
#include "tests/support/require.h"

namespace coterie::test {

// Reads and writes wait for the rank's own stream, and for no other.
class GuardedBuffer {
 public:
  // The data starts `misalignment` bytes after a multiple of 256.
  GuardedBuffer(Rank& rank, const Bytes& contents, size_t misalignment = 0);

  Coterie_Buffer recv() const { return {data(), size_}; }
  Coterie_ConstBuffer send() const { return {data(), size_}; }
  std::byte* data() const { return memory_.get() + front_guard_size_; }

  // `contents` has the buffer's size.
  void Write(const Bytes& contents);

  // Fails if a guard byte has changed.
  Bytes Read() const;

  void RequireHolds(const Bytes& expected,
                    Location location = Location::current()) const;

 private:
  client::Device* device_;
  size_t front_guard_size_;
  size_t size_;
  client::Device::Memory memory_;
};

// What to fill an output with: it differs from `expected` in every bit, and is
// not a NaN wherever `expected` is one.
Bytes Poison(Bytes expected);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_GUARDED_BUFFER_H_
