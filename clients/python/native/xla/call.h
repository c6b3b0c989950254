// One collective of a JAX program, decoded from XLA's call frame.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_XLA_CALL_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_XLA_CALL_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "clients/python/native/xla/abi.h"
#include "coterie/coterie.h"

namespace coterie::python {

// A custom call with the attributes of coterie/jax/_custom_call.py. Its methods
// throw client::Error. It refers to the attributes and the arrays' contents,
// which XLA keeps until the call has ended, but not to the call frame.
class XlaCall {
 public:
  struct Place {
    std::span<const int64_t> group;  // The ids of the devices, by rank.
    int32_t rank;
  };

  // Two digests of the program that makes the call.
  struct Program {
    uint32_t calls;   // Of its name and collectives, which all processes share.
    uint32_t module;  // Of its whole HLO module, constants included.

    bool operator==(const Program&) const = default;
  };

  explicit XlaCall(const xla::CallFrame& frame);

  int64_t communication_id() const { return communication_id_; }
  // Whether the call may wait for other ranks on the thread that XLA gives it.
  bool may_block() const { return may_block_; }
  // The explicit functions have none, since JAX itself stops all their later
  // calls once one program has failed.
  std::optional<Program> program() const { return program_; }
  bool is_permute() const { return kind_ == Kind::kPermute; }

  Place PlaceOf(int64_t device) const;

  // These two are for a permute. The first returns a rank, or -1 for none. The
  // second moves other bytes between the same ranks, on the CPU.
  int32_t SourceOf(const Place& place) const {
    return static_cast<int32_t>(sources_[place.rank]);
  }
  void Permute(Coterie_ConstBuffer send, Coterie_Buffer recv,
               Coterie_Communicator* communicator, const Place& place) const {
    Launch({send, recv, COTERIE_TYPE_U8, 1}, communicator, place, nullptr);
  }

  void Launch(Coterie_Communicator* communicator, const Place& place,
              void* cuda_stream) const;

 private:
  enum class Kind : uint8_t {
    kAllReduce = COTERIE_THUNK_ALL_REDUCE,
    kReduceScatter = COTERIE_THUNK_REDUCE_SCATTER,
    kAllGather = COTERIE_THUNK_ALL_GATHER,
    kAllToAll = COTERIE_THUNK_ALL_TO_ALL,
    kPermute = COTERIE_THUNK_PERMUTE,
  };

  // An operand and its result.
  struct Arrays {
    Coterie_ConstBuffer send;
    Coterie_Buffer recv;
    Coterie_ElementType element_type;
    size_t element_size;
  };

  void Launch(const Arrays& arrays, Coterie_Communicator* communicator,
              const Place& place, void* cuda_stream) const;

  Kind kind_;
  Coterie_Reduction reduction_;
  int64_t communication_id_;
  bool may_block_;
  std::optional<Program> program_;
  std::span<const int64_t> groups_;
  std::span<const int64_t> group_sizes_;
  std::span<const int64_t> sources_;
  std::span<const int64_t> partitions_;
  uint32_t partition_ = 0;  // Set only if `partitions_` is not empty.
  std::vector<Arrays> arrays_;
};

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_XLA_CALL_H_
