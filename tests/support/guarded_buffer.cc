#include "tests/support/guarded_buffer.h"

#include <algorithm>
#include <cstdint>

namespace coterie::test {
namespace {

constexpr size_t kGuardSize = 256;

// Depends on the address, so that copying one buffer's guard onto another's, as
// an overlong copy does, is noticed.
uint8_t GuardByte(const std::byte* address) {
  return reinterpret_cast<uintptr_t>(address) % 251;
}

}  // namespace

GuardedBuffer::GuardedBuffer(Rank& rank, const Bytes& contents,
                             size_t misalignment)
    : device_(&rank.device()),
      front_guard_size_(kGuardSize + misalignment),
      size_(contents.size()),
      memory_(rank.Allocate(front_guard_size_ + size_ + kGuardSize)) {
  Write(contents);
}

void GuardedBuffer::Write(const Bytes& contents) {
  RequireEqual(contents.size(), size_);
  Bytes image;
  image.reserve(front_guard_size_ + size_ + kGuardSize);
  const auto append_guard = [&](size_t size) {
    for (size_t i = 0; i < size; ++i) {
      image.push_back(GuardByte(memory_.get() + image.size()));
    }
  };
  append_guard(front_guard_size_);
  image.insert(image.end(), contents.begin(), contents.end());
  append_guard(kGuardSize);
  device_->Upload(memory_.get(), image.data(), image.size());
}

Bytes GuardedBuffer::Read() const {
  Bytes image(front_guard_size_ + size_ + kGuardSize);
  device_->Download(image.data(), memory_.get(), image.size());
  const auto check_guard = [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const std::byte* address = memory_.get() + i;
      if (image[i] == GuardByte(address)) continue;
      Fail(Cat("byte ", address - data(), " of a buffer of ", size_,
               " bytes was written"));
    }
  };
  check_guard(0, front_guard_size_);
  check_guard(front_guard_size_ + size_, image.size());
  image.resize(front_guard_size_ + size_);
  image.erase(image.begin(), image.begin() + (data() - memory_.get()));
  return image;
}

void GuardedBuffer::RequireHolds(const Bytes& expected,
                                 Location location) const {
  const Bytes actual = Read();
  if (actual == expected) return;
  RequireEqual(actual.size(), expected.size(), location);
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  Fail(Cat("byte ", got - actual.begin(), " of ", size_, " is ", int{*got},
           ", expected ", int{*wanted}),
       location);
}

Bytes Poison(Bytes expected) {
  for (uint8_t& byte : expected) byte = ~byte;
  return expected;
}

}  // namespace coterie::test
