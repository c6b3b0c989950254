// A rank's collectives, sends and receives. coterie.Communicator derives from
// the class here, and adds only its constructor.
#include <nanobind/stl/optional.h>

#include <array>
#include <atomic>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "clients/python/native/module.h"
#include "clients/python/native/stream.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

using Arrays = std::span<const Array>;

// What all of a rank's Communicator objects share.
struct RankState {
  int64_t device;          // The rank's global device id.
  nb::object group_event;  // The open group's Event, if any.
  uint64_t last_caller = 0;
};

// Unlike a thread's id, this number is never used again.
uint64_t ThreadNumber() {
  static std::atomic<uint64_t> count = 0;
  thread_local const uint64_t number = ++count;
  return number;
}

void CheckSize(const char* what, const Array& array, uint64_t size) {
  if (array.size == size) return;
  Refuse(what + (" has " + std::to_string(array.size)) +
         " elements, but must have " + std::to_string(size));
}

Coterie_ElementType CommonType(Arrays arrays) {
  for (const Array& array : arrays) {
    if (array.type == arrays[0].type) continue;
    Refuse(std::string("the arrays of a call have the types ") +
           arrays[0].type->name + " and " + array.type->name);
  }
  return arrays[0].type->value;
}

// One array for each rank, in the forms that the C ABI takes.
template <typename Buffer>
struct Blocks {
  explicit Blocks(Arrays arrays) {
    buffers.reserve(arrays.size());
    counts.reserve(arrays.size());
    for (const Array& array : arrays) {
      buffers.push_back({array.data(), array.nbytes()});
      counts.push_back(array.size);
    }
  }

  std::vector<Buffer> buffers;
  std::vector<uint64_t> counts;
};
using InputBlocks = Blocks<Coterie_ConstBuffer>;
using OutputBlocks = Blocks<Coterie_Buffer>;

template <typename Buffer>
std::vector<Buffer> EqualBlocks(const Array& array, size_t num_blocks) {
  const size_t size = array.nbytes() / num_blocks;
  std::vector<Buffer> blocks(num_blocks);
  for (size_t i = 0; i < num_blocks; ++i)
    blocks[i] = {reinterpret_cast<void*>(array.address + i * size), size};
  return blocks;
}

class RankCommunicator : public Handle {
 public:
  RankCommunicator(nb::object resource, nb::object state, Launcher launcher)
      : Handle(std::move(resource)),
        state_(nb::cast<RankState&>(state)),
        state_object_(std::move(state)),
        launcher_(std::move(launcher)) {
    const auto info = Info();
    rank_ = info.rank;
    num_ranks_ = info.num_ranks;
    if (launcher_.is_gpu()) device_ordinal_ = info.device_ordinal;
  }

  int32_t rank() const { return rank_; }
  int32_t num_ranks() const { return num_ranks_; }
  std::optional<int32_t> device_ordinal() const { return device_ordinal_; }
  nb::handle tracker() const { return launcher_.tracker(); }

  nb::object LastAlgorithm() { return Text(Info().last_algorithm); }

  nb::object AllReduce(nb::handle array, nb::handle out, nb::handle reduction) {
    const auto pair = Pair(array, out);
    return Exchange(
        client::Communicator_AllReduce,
        {.count = pair[0].size, .reduction = ReductionNamed(reduction)}, pair);
  }

  nb::object AllReduceRmsNorm(nb::handle array, nb::handle weight, float eps,
                              nb::handle residual, nb::handle out,
                              nb::handle residual_out, float weight_bias,
                              nb::handle output_scale) {
    if (residual.is_none() && residual_out.is_none())
      Refuse("without a residual to update in place, residual_out is needed");
    const auto [send, normed] = Pair(array, out);
    const auto [addend, sum] =
        residual.is_none() ? Twice(Output(residual_out))
                           : Pair(residual, residual_out, "residual_out");
    const Array weights = Input(weight);
    CheckSize(residual.is_none() ? "residual_out" : "residual", sum, send.size);
    if (weights.size == 0 || send.size % weights.size != 0) {
      Refuse("array has " + std::to_string(send.size) +
             " elements, which are not whole rows as long as weight, " +
             std::to_string(weights.size));
    }
    std::vector arrays = {send, addend, sum, weights, normed};
    const bool is_scaled = !output_scale.is_none();
    const Coterie_ElementType type =
        CommonType(Arrays(arrays).first(is_scaled ? 4 : 5));
    if (is_scaled) {
      const Array& scale = arrays.emplace_back(Input(output_scale));
      if (scale.size != 1 || scale.type->value != COTERIE_TYPE_F32)
        Refuse("output_scale must be an array of one f32");
      if (normed.type->value != COTERIE_TYPE_F8E4M3FN)
        Refuse("with an output_scale, out must have the type f8e4m3fn");
    }
    return SubmitTyped(client::Communicator_AllReduceRmsNorm,
                       {.send = send.input(),
                        .residual = residual.is_none() ? Coterie_ConstBuffer{}
                                                       : addend.input(),
                        .weight = weights.input(),
                        .normed = normed.output(),
                        .residual_out = sum.output(),
                        .num_tokens = send.size / weights.size,
                        .hidden_size = weights.size,
                        .element_type = type,
                        .eps = eps,
                        .weight_bias = weight_bias,
                        .output_scale = is_scaled ? static_cast<const float*>(
                                                        arrays.back().data())
                                                  : nullptr},
                       arrays);
  }

  nb::object Reduce(nb::handle array, nb::handle out, nb::handle root,
                    nb::handle reduction) {
    const auto root_rank = Integer<int32_t>(root);
    const auto pair =
        root_rank == rank_ ? Pair(array, out) : Twice(Input(array));
    return Exchange(client::Communicator_Reduce,
                    {.count = pair[0].size,
                     .reduction = ReductionNamed(reduction),
                     .root = root_rank},
                    pair);
  }

  nb::object Broadcast(nb::handle array, nb::handle out, nb::handle root) {
    const auto pair = Pair(array, out);
    return Exchange(client::Communicator_Broadcast,
                    {.count = pair[0].size, .root = Integer<int32_t>(root)},
                    pair);
  }

  nb::object AllGather(nb::handle array, nb::handle out) {
    const std::array pair = {Input(array), Output(out)};
    CheckSize("out", pair[1], pair[0].size * num_ranks_);
    return Exchange(client::Communicator_AllGather, {.count = pair[0].size},
                    pair);
  }

  nb::object ReduceScatter(nb::handle array, nb::handle out,
                           nb::handle reduction) {
    const std::array pair = {Input(array), Output(out)};
    CheckSize("array", pair[0], pair[1].size * num_ranks_);
    return Exchange(
        client::Communicator_ReduceScatter,
        {.count = pair[1].size, .reduction = ReductionNamed(reduction)}, pair);
  }

  nb::object AllToAll(nb::handle array, nb::handle out) {
    const auto pair = Pair(array, out);
    if (pair[0].size % num_ranks_ != 0) {
      Refuse(std::to_string(pair[0].size) + " elements do not divide among " +
             std::to_string(num_ranks_) + " ranks");
    }
    const auto send = EqualBlocks<Coterie_ConstBuffer>(pair[0], num_ranks_);
    const auto recv = EqualBlocks<Coterie_Buffer>(pair[1], num_ranks_);
    return Submit(client::Communicator_AllToAll,
                  {.send = send.data(),
                   .recv = recv.data(),
                   .num_blocks = send.size(),
                   .count = pair[0].size / num_ranks_},
                  pair);
  }

  nb::object Gather(nb::handle array, nb::handle outs, nb::handle root) {
    const auto root_rank = Integer<int32_t>(root);
    std::vector arrays = {Input(array)};
    AddRootsList(outs, "outs", root_rank, /*is_written=*/true, arrays);
    const OutputBlocks recv(Arrays(arrays).subspan(1));
    return Submit(client::Communicator_Gather,
                  {.send = arrays[0].input(),
                   .recv = recv.buffers.data(),
                   .num_blocks = recv.buffers.size(),
                   .count = arrays[0].size,
                   .root = root_rank},
                  arrays);
  }

  nb::object Scatter(nb::handle inputs, nb::handle out, nb::handle root) {
    const auto root_rank = Integer<int32_t>(root);
    std::vector arrays = {Output(out)};
    AddRootsList(inputs, "arrays", root_rank, /*is_written=*/false, arrays);
    const InputBlocks send(Arrays(arrays).subspan(1));
    return Submit(client::Communicator_Scatter,
                  {.send = send.buffers.data(),
                   .recv = arrays[0].output(),
                   .num_blocks = send.buffers.size(),
                   .count = arrays[0].size,
                   .root = root_rank},
                  arrays);
  }

  nb::object AllGatherV(nb::handle array, nb::handle outs) {
    std::vector arrays = {Input(array)};
    AddList(outs, /*is_written=*/true, arrays);
    const OutputBlocks recv(Arrays(arrays).subspan(1));
    CheckSize("array", arrays[0], recv.counts[rank_]);
    return Submit(client::Communicator_AllGatherV,
                  {.send = arrays[0].input(),
                   .recv = recv.buffers.data(),
                   .counts = recv.counts.data(),
                   .num_blocks = recv.counts.size()},
                  arrays);
  }

  nb::object ReduceScatterV(nb::handle inputs, nb::handle out,
                            nb::handle reduction) {
    std::vector<Array> arrays;
    AddList(inputs, /*is_written=*/false, arrays);
    const InputBlocks send(arrays);
    arrays.push_back(Output(out));
    CheckSize("out", arrays.back(), send.counts[rank_]);
    return Submit(client::Communicator_ReduceScatterV,
                  {.send = send.buffers.data(),
                   .recv = arrays.back().output(),
                   .counts = send.counts.data(),
                   .num_blocks = send.counts.size(),
                   .reduction = ReductionNamed(reduction)},
                  arrays);
  }

  nb::object AllToAllV(nb::handle inputs, nb::handle outs) {
    std::vector<Array> arrays;
    AddList(inputs, /*is_written=*/false, arrays);
    AddList(outs, /*is_written=*/true, arrays);
    const InputBlocks send(Arrays(arrays).first(num_ranks_));
    const OutputBlocks recv(Arrays(arrays).last(num_ranks_));
    return Submit(client::Communicator_AllToAllV,
                  {.send = send.buffers.data(),
                   .send_counts = send.counts.data(),
                   .recv = recv.buffers.data(),
                   .recv_counts = recv.counts.data(),
                   .num_blocks = send.counts.size()},
                  arrays);
  }

  nb::object Permute(nb::handle array, nb::handle out, nb::handle source,
                     nb::handle targets) {
    const auto pair = Pair(array, out);
    const auto source_rank = OptionalInteger<int32_t>(source);
    const auto target_ranks = Integers<int32_t>(targets);
    return Exchange(client::Communicator_Permute,
                    {.count = pair[0].size,
                     .source = PointerOrNull(source_rank),
                     .targets = target_ranks.data(),
                     .num_targets = target_ranks.size()},
                    pair);
  }

  nb::object Send(nb::handle array, nb::handle peer) {
    const Array send = Input(array);
    return Submit(client::Communicator_Send,
                  {.send = send.input(),
                   .count = send.size,
                   .peer = Integer<int32_t>(peer)},
                  {&send, 1});
  }

  nb::object Recv(nb::handle out, nb::handle peer) {
    const Array recv = Output(out);
    return Submit(client::Communicator_Recv,
                  {.recv = recv.output(),
                   .count = recv.size,
                   .peer = Integer<int32_t>(peer)},
                  {&recv, 1});
  }

  nb::object Put(nb::handle array, nb::handle peer, const Handle& memory,
                 nb::handle offset, const Handle* signals, nb::handle signal) {
    const Array send = Input(array);
    const auto window = memory.Pin<client::SymmetricMemory>();
    Coterie_Communicator_Put_Args args = {.send = send.input(),
                                          .count = send.size,
                                          .peer = Integer<int32_t>(peer),
                                          .symmetric_memory = window.address,
                                          .offset = Integer<uint64_t>(offset),
                                          .signal = Integer<int32_t>(signal)};
    if (signals == nullptr)
      return Submit(client::Communicator_Put, args, {&send, 1});
    const auto pinned = signals->Pin<client::Signals>();
    args.signals = pinned.address;
    return Submit(client::Communicator_Put, args, {&send, 1});
  }

  nb::object Signal(nb::handle peer, const Handle& signals, nb::handle signal) {
    const auto pinned = signals.Pin<client::Signals>();
    return Submit(client::Communicator_Signal,
                  {.peer = Integer<int32_t>(peer),
                   .signals = pinned.address,
                   .signal = Integer<int32_t>(signal)},
                  {});
  }

  nb::object WaitSignal(nb::handle peer, const Handle& signals,
                        nb::handle signal, nb::handle num_raises,
                        nb::handle out) {
    // In C, zero stands for a field that was left out, and so means 1.
    const auto raises = Integer<uint32_t>(num_raises);
    if (raises == 0) Refuse("num_raises is 0, but must be at least 1");
    const auto pinned = signals.Pin<client::Signals>();
    std::vector<Array> outputs;
    if (!out.is_none()) outputs.push_back(Output(out));
    return Submit(
        client::Communicator_WaitSignal,
        {.peer = Integer<int32_t>(peer),
         .signals = pinned.address,
         .signal = Integer<int32_t>(signal),
         .num_raises = raises,
         .recv = outputs.empty() ? Coterie_Buffer{} : outputs[0].output()},
        outputs);
  }

  nb::object SendTagged(nb::handle array, nb::handle peer, nb::handle tag) {
    const Array send = Input(array);
    return Transfer(client::Communicator_SendTagged,
                    {.send = send.input(),
                     .peer = Integer<int32_t>(peer),
                     .tag = Integer<int64_t>(tag)},
                    send);
  }

  nb::object RecvTagged(nb::handle out, nb::handle peer, nb::handle tag) {
    const Array recv = Output(out);
    const auto source = OptionalInteger<int32_t>(peer);
    if (source == COTERIE_ANY_SOURCE)
      Refuse("peer is -1; pass None to receive from any rank");
    return Transfer(client::Communicator_RecvTagged,
                    {.recv = recv.output(),
                     .peer = source.value_or(COTERIE_ANY_SOURCE),
                     .tag = Integer<int64_t>(tag)},
                    recv);
  }

  nb::object Barrier() { return Submit(client::Communicator_Barrier, {}, {}); }

  // Gives the group's Event, and whether the group is the outermost.
  std::pair<nb::object, bool> BeginGroup() {
    NoteCaller();
    CallPlugin(client::Communicator_BeginGroup,
               {.communicator = Pin<client::Communicator>().address});
    const bool is_outermost = !state_.group_event.is_valid();
    if (is_outermost) {
      state_.group_event =
          launcher_.MakeEvent("the group has not ended, or has been dropped");
    }
    return {state_.group_event, is_outermost};
  }

  void EndGroup(bool is_outermost, bool discard) {
    const nb::object event =
        is_outermost ? std::move(state_.group_event) : nb::object();
    const auto pinned = Pin<client::Communicator>();
    const auto end = [&](const Coterie_Launch& launch) {
      client::Communicator_EndGroup({.communicator = pinned.address,
                                     .discard = discard,
                                     .event = launch.event});
    };
    if (is_outermost && !discard) {
      Run(end, {}, event);
    } else {
      WithoutGil([&] { end({}); });
    }
  }

  // An empty permute makes the stream wait for the rank's work so far. Its
  // error is dropped, since a failure reaches the program by another path.
  void FollowReplays() try {
    const auto pinned = Pin<client::Communicator>();
    launcher_.Record([&](const Coterie_Launch& launch) {
      client::Communicator_Permute({.communicator = pinned.address,
                                    .element_type = COTERIE_TYPE_U8,
                                    .launch = launch});
    });
  } catch (const client::Error&) {
    return;
  }

 private:
  Coterie_Communicator_GetInfo_Args Info() const {
    return CallPlugin(client::Communicator_GetInfo,
                      {.communicator = Pin<client::Communicator>().address});
  }

  Array Take(nb::handle source, bool is_written) const {
    return TakeArray(source, device_ordinal_, launcher_.cuda_stream(),
                     is_written);
  }
  Array Input(nb::handle source) const { return Take(source, false); }
  Array Output(nb::handle source) const { return Take(source, true); }

  static std::array<Array, 2> Twice(const Array& array) {
    return {array, array};
  }

  // The input and the output of a call that works in place without `out`.
  std::array<Array, 2> Pair(nb::handle array, nb::handle out,
                            const char* out_name = "out") const {
    if (out.is_none() || out.is(array)) return Twice(Output(array));
    std::array pair = {Input(array), Output(out)};
    CheckSize(out_name, pair[1], pair[0].size);
    return pair;
  }

  // Appends one array for each rank.
  void AddList(nb::handle list, bool is_written,
               std::vector<Array>& arrays) const {
    const nb::tuple sources(list);
    if (std::cmp_not_equal(sources.size(), num_ranks_)) {
      Refuse("a list has " + std::to_string(sources.size()) +
             " arrays, but the clique has " + std::to_string(num_ranks_) +
             " ranks");
    }
    arrays.reserve(arrays.size() + num_ranks_ + 1);
    for (const nb::handle source : sources)
      arrays.push_back(Take(source, is_written));
  }

  //  Like AddList on the root, whose arrays must all be as large as the first.
  void AddRootsList(nb::handle list, const char* name, int32_t root,
                    bool is_written, std::vector<Array>& arrays) const {
    if (root != rank_) return;
    if (list.is_none()) Refuse(std::string("the root must give ") + name);
    AddList(list, is_written, arrays);
    for (const Array& array : arrays)
      CheckSize("an array of the list", array, arrays[0].size);
  }

  // Submits a call that has one input and one output.
  template <typename Args>
  nb::object Exchange(Args (*function)(Args), std::type_identity_t<Args> args,
                      const std::array<Array, 2>& pair) {
    args.send = pair[0].input();
    args.recv = pair[1].output();
    return Submit(function, args, pair);
  }

  // Fills in the fields that all calls have, and launches or records the call.
  template <typename Args>
  nb::object Submit(Args (*function)(Args), std::type_identity_t<Args> args,
                    Arrays arrays) {
    if constexpr (requires { args.element_type; })
      args.element_type = CommonType(arrays);
    return SubmitTyped(function, args, arrays);
  }

  // Like Submit, for a call whose arrays may differ in their types.
  template <typename Args>
  nb::object SubmitTyped(Args (*function)(Args),
                         std::type_identity_t<Args> args, Arrays arrays) {
    const auto pinned = Pin<client::Communicator>();
    args.communicator = pinned.address;
    return RunOrRecord(
        [&](const Coterie_Launch& launch) {
          args.launch = launch;
          function(args);
        },
        arrays);
  }

  //  A tagged transfer takes no stream, and is never part of a group.
  template <typename Args>
  nb::object Transfer(Args (*function)(Args), std::type_identity_t<Args> args,
                      const Array& array) {
    const auto pinned = Pin<client::Communicator>();
    args.communicator = pinned.address;
    args.count = array.size;
    args.element_type = array.type->value;
    nb::object event = launcher_.MakeEvent();
    Event::Of(event).work->Keep(array.owner);
    Event::Of(event).work->AllowLoneFailure();
    Event::Of(event).Start(CallPlugin(function, args).event, nullptr);
    return event;
  }

  nb::object RunOrRecord(const Launcher::Enqueue& enqueue, Arrays arrays) {
    NoteCaller();
    if (!state_.group_event.is_valid()) return Run(enqueue, arrays);
    nb::object event = state_.group_event;
    launcher_.Record(enqueue);
    for (const Array& array : arrays) Event::Of(event).work->Keep(array.owner);
    return event;
  }

  nb::object Run(const Launcher::Enqueue& enqueue, Arrays arrays,
                 nb::handle group_event = {}) {
    if (!launcher_.blocks())
      return launcher_.Launch(enqueue, arrays, group_event);
    nb::object event;
    try {
      event = launcher_.Launch(enqueue, arrays, group_event);
      Event::Of(event).work->Await({});
    } catch (const nb::python_error&) {
      // A signal handler has ended the call, and the other ranks must learn so.
      CallPython(nb::find(this).attr("_cancel"));
      throw;
    }
    Event::Of(event).work->RaiseIfFailed();
    return event;
  }

  // Tells the tracker which thread gets a failure, if that has changed.
  void NoteCaller() {
    const uint64_t caller = ThreadNumber();
    if (state_.last_caller == caller) return;
    CallPython(tracker().attr("note_call"), state_.device);
    state_.last_caller = caller;
  }

  RankState& state_;
  nb::object state_object_;
  Launcher launcher_;
  int32_t rank_;
  int32_t num_ranks_;
  std::optional<int32_t> device_ordinal_;
};

// Wraps a method so that its errors go through the clique's tracker.
template <typename... Arguments>
auto Reporting(nb::object (RankCommunicator::*method)(Arguments...)) {
  return [method](RankCommunicator& self, Arguments... arguments) {
    try {
      return (self.*method)(arguments...);
    } catch (const std::exception&) {
      ReportCaughtError(self.tracker());
    }
  };
}

// The context manager that Communicator.group gives.
class CallGroup {
 public:
  explicit CallGroup(nb::pointer_and_handle<RankCommunicator> communicator)
      : communicator_(*communicator.p), object_(nb::borrow(communicator.h)) {}

  nb::object Enter() try {
    auto [event, is_outermost] = communicator_.BeginGroup();
    is_outermost_.push_back(is_outermost);
    return event;
  } catch (const std::exception&) {
    ReportCaughtError(communicator_.tracker());
  }

  void Exit(const nb::args& exception) try {
    if (is_outermost_.empty()) Refuse("the group has not been entered");
    const bool is_outermost = is_outermost_.back();
    is_outermost_.pop_back();
    communicator_.EndGroup(is_outermost, /*discard=*/!exception[0].is_none());
  } catch (const std::exception&) {
    ReportCaughtError(communicator_.tracker());
  }

 private:
  RankCommunicator& communicator_;
  nb::object object_;
  std::vector<bool> is_outermost_;  // For each `with` that is open.
};

}  // namespace

void DefineCommunicator(nb::module_& module) {
  using nb::arg;
  using C = RankCommunicator;
  const auto array = arg("array").none();
  const auto out = arg("out").none();
  const auto optional_out = arg("out") = nb::none();
  const auto reduction = arg("reduction") = "sum";
  const nb::kw_only keywords;

  nb::class_<RankState>(module, "RankState").def(nb::init<int64_t>());
  nb::class_<CallGroup>(module, "Group")
      .def("__enter__", &CallGroup::Enter)
      .def("__exit__", &CallGroup::Exit);

  nb::class_<C, Handle>(module, "Communicator")
      .def(nb::init<nb::object, nb::object, Launcher>())
      .def_prop_ro("rank", &C::rank)
      .def_prop_ro("num_ranks", &C::num_ranks)
      .def_prop_ro("device_ordinal", &C::device_ordinal)
      .def_prop_ro("last_algorithm", Reporting(&C::LastAlgorithm),
                   "How the rank's latest call was carried out, such as "
                   R"("host/one_shot".)")
      .def("all_reduce", Reporting(&C::AllReduce), array, optional_out,
           keywords, reduction,
           R"(`reduction` is "sum", "product", "min", "max" or "average", )"
           R"(or for integers and bool "and", "or" or "xor".)")
      .def("all_reduce_rms_norm", Reporting(&C::AllReduceRmsNorm), array,
           arg("weight").none(), keywords, arg("eps"),
           arg("residual") = nb::none(), optional_out,
           arg("residual_out") = nb::none(), arg("weight_bias") = 0.0,
           arg("output_scale") = nb::none(),
           "Sums `array` over the ranks, and adds `residual`, which gives "
           "`residual_out`. `out` gets the RMSNorm of its rows, which are as "
           "long as `weight`. By default the outputs replace `residual` and "
           "`array`.")
      .def("reduce", Reporting(&C::Reduce), array, optional_out, keywords,
           arg("root"), reduction, "Only the root's output is written.")
      .def("broadcast", Reporting(&C::Broadcast), array, optional_out, keywords,
           arg("root"), "Only the root's `array` is read.")
      .def("all_gather", Reporting(&C::AllGather), array, out,
           "`out` has a block for each rank. `array` may be this rank's block "
           "of it.")
      .def("reduce_scatter", Reporting(&C::ReduceScatter), array, out, keywords,
           reduction,
           "`array` has a block for each rank. `out` may be this rank's block "
           "of it.")
      .def("all_to_all", Reporting(&C::AllToAll), array, out,
           "Block r of `array` goes to rank r, and block r of `out` comes from "
           "it.")
      .def("gather", Reporting(&C::Gather), array, arg("outs").none(), keywords,
           arg("root"),
           "The root's `outs[r]` gets rank r's `array`. Other ranks pass None "
           "for `outs`.")
      .def("scatter", Reporting(&C::Scatter), arg("arrays").none(), out,
           keywords, arg("root"),
           "Rank r's `out` gets the root's `arrays[r]`. Other ranks pass None "
           "for `arrays`.")
      .def("all_gather_v", Reporting(&C::AllGatherV), array, arg("outs"),
           "`outs[r]` gets rank r's `array`. Their sizes may differ.")
      .def("reduce_scatter_v", Reporting(&C::ReduceScatterV), arg("arrays"),
           out, keywords, reduction,
           "Rank r's `out` gets the reduction of every `arrays[r]`. Their "
           "sizes may differ.")
      .def("all_to_all_v", Reporting(&C::AllToAllV), arg("arrays"), arg("outs"),
           "`arrays[r]` goes to rank r, and `outs[r]` comes from it. Their "
           "sizes may differ.")
      .def("permute", Reporting(&C::Permute), array, out, keywords,
           arg("source").none(), arg("targets"),
           "Sends `array` to each target, and fills `out` from `source`, or "
           "else with zeros.")
      .def("send", Reporting(&C::Send), array, arg("peer"),
           "May not end before the receive starts. Ranks that send to each "
           "other use a group.")
      .def("recv", Reporting(&C::Recv), out, arg("peer"),
           "Receives the peer's next `send` to this rank.")
      .def("put", Reporting(&C::Put), array, arg("peer"),
           arg("symmetric_memory"), keywords, arg("offset") = 0,
           arg("signals") = nb::none(), arg("signal") = 0,
           "Copies `array` to `offset` bytes into the peer's SymmetricMemory. "
           "With `signals`, it then raises `signal` there.")
      .def("signal", Reporting(&C::Signal), arg("peer"), arg("signals"),
           arg("signal") = 0, "Raises a signal on the peer by one.")
      .def(
          "wait_signal", Reporting(&C::WaitSignal), arg("peer"), arg("signals"),
          arg("signal") = 0, keywords, arg("num_raises") = 1, optional_out,
          "Waits for `num_raises` more raises by the peer, whose earlier puts "
          "are then visible. `out` is what they fill, which a failure poisons.")
      .def(
          "send_tagged", Reporting(&C::SendTagged), array, arg("peer"),
          keywords, arg("tag") = 0,
          R"(On "host", starts a send to the peer's `recv_tagged` with this tag. )"
          "It never blocks, and any thread may call it at any time.")
      .def("recv_tagged", Reporting(&C::RecvTagged), out,
           arg("peer") = nb::none(), keywords, arg("tag") = 0,
           "Starts a receive of a `send_tagged` with this tag. Without a "
           "`peer` it "
           "takes any rank's, and the Event's `source` names that rank.")
      .def("barrier", Reporting(&C::Barrier),
           "No rank's stream passes it before every rank's has reached it.")
      .def(
          "group",
          [](nb::pointer_and_handle<C> self) { return CallGroup(self); },
          "`with` this, the rank's calls run together at the block's end. An "
          "exception drops them. `as` gives their Event.")
      .def("_follow_replays", &C::FollowReplays,
           "Makes the stream wait for the rank's work so far, the replays of "
           "graphs included.");
}

}  // namespace coterie::python
