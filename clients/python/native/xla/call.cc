// Decodes an XLA custom call, and launches its collective.
#include "clients/python/native/xla/call.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "coterie/coterie.hpp"

namespace coterie::python {
namespace {

// An absent attribute counts as empty.
std::span<const int64_t> ListAttribute(const xla::CallFrame& frame,
                                       std::string_view name) {
  const xla::Attributes& all = frame.attributes;
  for (int64_t i = 0; i < all.count; ++i) {
    if (std::string_view(all.names[i]->data, all.names[i]->size) != name ||
        all.kinds[i] != xla::ArrayAttribute::kKind)
      continue;
    const auto& array = *static_cast<const xla::ArrayAttribute*>(all.at[i]);
    if (array.type == xla::ArrayAttribute::kInt64)
      return {static_cast<const int64_t*>(array.data), array.size};
  }
  return {};
}

int64_t NumberAttribute(const xla::CallFrame& frame, std::string_view name) {
  const std::span<const int64_t> values = ListAttribute(frame, name);
  if (values.size() == 1) return values[0];
  throw client::Error(COTERIE_CODE_INVALID_ARGUMENT,
                      "the call lacks the attribute " + std::string(name) +
                          "; another version of Coterie has compiled it");
}

size_t CountElements(const xla::Buffer& buffer) {
  size_t count = 1;
  for (const int64_t length :
       std::span(buffer.dimensions, buffer.num_dimensions))
    count *= length;
  return count;
}

}  // namespace

XlaCall::XlaCall(const xla::CallFrame& frame)
    : kind_(static_cast<Kind>(NumberAttribute(frame, "kind"))),
      reduction_(
          static_cast<Coterie_Reduction>(NumberAttribute(frame, "reduction"))),
      communication_id_(NumberAttribute(frame, "communication_id")),
      may_block_(NumberAttribute(frame, "may_block") != 0),
      groups_(ListAttribute(frame, "groups")),
      group_sizes_(ListAttribute(frame, "group_sizes")),
      sources_(ListAttribute(frame, "sources")),
      partitions_(ListAttribute(frame, "partitions")) {
  const auto types = ListAttribute(frame, "element_types");
  const auto sizes = ListAttribute(frame, "element_sizes");
  arrays_.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const xla::Buffer& input = *frame.inputs.at[i];
    const xla::Buffer& output = *frame.outputs.at[i];
    const auto size = static_cast<size_t>(sizes[i]);
    arrays_.push_back({{input.data, CountElements(input) * size},
                       {output.data, CountElements(output) * size},
                       static_cast<Coterie_ElementType>(types[i]),
                       size});
  }
  if (!partitions_.empty()) {
    program_ = {static_cast<uint32_t>(NumberAttribute(frame, "calls_digest")),
                static_cast<uint32_t>(NumberAttribute(frame, "module_digest"))};
    partition_ =
        *static_cast<const uint32_t*>(frame.inputs.at[types.size()]->data);
  }
}

XlaCall::Place XlaCall::PlaceOf(int64_t device) const {
  const size_t index = std::ranges::find(groups_, device) - groups_.begin();
  size_t start = 0;
  for (const size_t size : group_sizes_) {
    if (index < start + size &&
        (partitions_.empty() || partitions_[index] == partition_))
      return {groups_.subspan(start, size),
              static_cast<int32_t>(index - start)};
    start += size;
  }
  throw client::Error(COTERIE_CODE_FAILED_PRECONDITION,
                      "the program was compiled for a mesh that lacks the "
                      "device with the id " +
                          std::to_string(device) + ", or has it elsewhere");
}

void XlaCall::Launch(Coterie_Communicator* communicator, const Place& place,
                     void* cuda_stream) const {
  // The arrays of an all-to-all are the blocks of a single call.
  const size_t num_calls = kind_ == Kind::kAllToAll ? 1 : arrays_.size();
  for (size_t i = 0; i < num_calls; ++i)
    Launch(arrays_[i], communicator, place, cuda_stream);
}

void XlaCall::Launch(const Arrays& arrays, Coterie_Communicator* communicator,
                     const Place& place, void* cuda_stream) const {
  const size_t num_ranks = place.group.size();
  const Coterie_ConstBuffer send = arrays.send;
  const Coterie_Buffer recv = arrays.recv;
  const auto call = [&]<typename Args>(Args (*function)(Args),
                                       size_t block_size, Args args) {
    args.communicator = communicator;
    args.count = block_size / arrays.element_size;
    args.element_type = arrays.element_type;
    args.launch.cuda_stream = cuda_stream;
    function(args);
  };

  switch (kind_) {
    case Kind::kAllReduce:
      return call(client::Communicator_AllReduce, send.size,
                  {.send = send, .recv = recv, .reduction = reduction_});
    case Kind::kReduceScatter:
      return call(client::Communicator_ReduceScatter, recv.size,
                  {.send = send, .recv = recv, .reduction = reduction_});
    case Kind::kAllGather:
      return call(client::Communicator_AllGather, send.size,
                  {.send = send, .recv = recv});
    case Kind::kAllToAll: {
      // There is an array for each rank, or one array with all the blocks.
      const size_t blocks_per_array = num_ranks / arrays_.size();
      const size_t size = send.size / blocks_per_array;
      std::vector<Coterie_ConstBuffer> sends(num_ranks);
      std::vector<Coterie_Buffer> recvs(num_ranks);
      for (size_t peer = 0; peer < num_ranks; ++peer) {
        const Arrays& whole = arrays_[peer / blocks_per_array];
        const size_t offset = peer % blocks_per_array * size;
        sends[peer] = {static_cast<const char*>(whole.send.data) + offset,
                       size};
        recvs[peer] = {static_cast<char*>(whole.recv.data) + offset, size};
      }
      return call(client::Communicator_AllToAll, size,
                  {.send = sends.data(),
                   .recv = recvs.data(),
                   .num_blocks = num_ranks});
    }
    case Kind::kPermute: {
      const int32_t source = SourceOf(place);
      std::vector<int32_t> targets;
      for (size_t peer = 0; peer < num_ranks; ++peer) {
        if (sources_[peer] == place.rank)
          targets.push_back(static_cast<int32_t>(peer));
      }
      return call(client::Communicator_Permute, send.size,
                  {.send = send,
                   .recv = recv,
                   .source = source < 0 ? nullptr : &source,
                   .targets = targets.data(),
                   .num_targets = targets.size()});
    }
  }
  throw client::Error(COTERIE_CODE_UNIMPLEMENTED,
                      "the call is of an unknown kind");
}

}  // namespace coterie::python
