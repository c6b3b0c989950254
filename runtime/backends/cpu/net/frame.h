// The messages that CPU ranks on different machines send each other, and the
// buffers that hold them.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_FRAME_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_FRAME_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/backends/cpu/net/ucx/messaging.h"
#include "runtime/collective/signature.h"

namespace coterie::cpu::net {

// The ordered streams of messages between two ranks. Each has its own flow
// control, so a message that waits for its receive holds up no other stream.
enum class Channel : uint8_t { kCollectives, kTransfers, kTagged };
inline constexpr size_t kNumChannels = 3;

// The random value that proves a frame to come from a rank of the clique.
using Secret = std::array<uint64_t, 2>;

// The start of every frame. It travels byte for byte, and the payload follows.
struct FrameHeader {
  enum class Kind : uint8_t {
    kData,
    kCredit,  // It only returns credit.
    kPing,
    kPong,
    kNotice,   // The payload is a NetworkNotice.
    kGoodbye,  // The sender has left the clique, and all its data has arrived.
  };

  Secret secret;
  uint32_t sender;
  uint32_t number;  // Of the frame, among those from this sender to this rank.
  uint32_t credit;  // The bytes of `channel` that the sender has consumed.
  Kind kind;
  Channel channel;
  uint16_t unused;
  Signature signature;  // Of the call. On kTagged it holds a Packet instead.
};
static_assert(sizeof(FrameHeader) == 64);

// A frame that is being sent, or that has come before it is needed.
struct Frame : ucx::Messaging::SendState {
  static constexpr size_t kMaxPayload = size_t{256} << 10;
  static constexpr size_t kLeastCapacity = 256;

  // The memory that a payload of `size` bytes takes, and so its cost in credit.
  static size_t CapacityFor(size_t size) {
    return std::bit_ceil(std::max(size, kLeastCapacity));
  }

  FrameHeader& header() const {
    return *reinterpret_cast<FrameHeader*>(bytes.get());
  }
  std::byte* payload() const { return bytes.get() + sizeof(FrameHeader); }

  std::unique_ptr<std::byte[]> bytes;
  size_t size = 0;  // Of the payload.
  int peer = 0;
  Frame* next = nullptr;
};
static_assert(sizeof(FrameHeader) + Frame::kMaxPayload <=
              ucx::Messaging::kMaxMessageSize);

// A queue of frames that allocates nothing.
class FrameQueue {
 public:
  bool empty() const { return first_ == nullptr; }
  void Push(Frame& frame) {
    frame.next = nullptr;
    (empty() ? first_ : last_->next) = &frame;
    last_ = &frame;
  }
  Frame& Pop() { return *std::exchange(first_, first_->next); }

 private:
  Frame* first_ = nullptr;
  Frame* last_ = nullptr;
};

// Owns all of a rank's frames. It hands out the frame that was returned last,
// which is likely to be in the cache. Not thread-safe.
class FramePool {
 public:
  // `size` is at most Frame::kMaxPayload.
  Frame& Take(size_t size) {
    Frame*& free = FreeListFor(size);
    if (free == nullptr) {
      free = all_.emplace_back(std::make_unique<Frame>()).get();
      free->bytes = std::make_unique_for_overwrite<std::byte[]>(
          sizeof(FrameHeader) + Frame::CapacityFor(size));
    }
    Frame& frame = *std::exchange(free, free->next);
    frame.size = size;
    return frame;
  }

  void Return(Frame& frame) {
    frame.next = std::exchange(FreeListFor(frame.size), &frame);
  }

 private:
  Frame*& FreeListFor(size_t size) {
    return free_[std::countr_zero(Frame::CapacityFor(size))];
  }

  std::vector<std::unique_ptr<Frame>> all_;
  std::array<Frame*, std::bit_width(Frame::kMaxPayload)> free_ = {};
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_FRAME_H_
