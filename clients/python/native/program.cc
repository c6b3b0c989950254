// The plugin's calls behind coterie.ProgramBuilder, Program and Executor.
// Python passes each small struct as a tuple of its fields.
#include <span>
#include <utility>
#include <vector>

#include "clients/python/native/module.h"
#include "clients/python/native/stream.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

Coterie_Slice ToSlice(nb::handle fields) {
  if (fields.is_none()) return {};
  return {Integer<uint32_t>(fields[0]), Integer<Coterie_MemorySpace>(fields[1]),
          Integer<uint64_t>(fields[2]), Integer<uint64_t>(fields[3])};
}

Coterie_ThunkInfo ToThunkInfo(nb::handle fields) {
  return {Integer<int64_t>(fields[0]), CString(fields[1])};
}

// A builder is not thread-safe and never waits, so its calls keep the GIL.
Coterie_ProgramBuilder* BuilderOf(const Handle& builder) {
  return builder.Pin<client::ProgramBuilder>().address;
}

nb::object CreateBuilder(nb::handle allocation_sizes, nb::handle num_replicas,
                         nb::handle num_partitions, nb::handle devices) {
  const auto sizes = Integers<uint64_t>(allocation_sizes);
  return Resource::Adopt<client::ProgramBuilder>(
      client::ProgramBuilder_Create(
          {.num_replicas = Integer<uint32_t>(num_replicas),
           .num_partitions = Integer<uint32_t>(num_partitions),
           .devices = Integers<int64_t>(devices).data(),
           .allocation_sizes = sizes.data(),
           .num_allocations = sizes.size()})
          .builder);
}

int32_t AddGrouping(const Handle& builder, nb::handle ids,
                    nb::handle group_sizes, nb::handle channel_id,
                    nb::handle use_global_device_ids) {
  const auto members = Integers<uint32_t>(ids);
  const auto sizes = Integers<size_t>(group_sizes);
  const auto channel = OptionalInteger<int64_t>(channel_id);
  const bool flag = IsTrue(use_global_device_ids);
  return client::ProgramBuilder_AddGrouping(
             {.builder = BuilderOf(builder),
              .ids = members.data(),
              .group_sizes = sizes.data(),
              .num_groups = sizes.size(),
              .channel_id = PointerOrNull(channel),
              .use_global_device_ids =
                  use_global_device_ids.is_none() ? nullptr : &flag})
      .grouping;
}

uint64_t AddCollective(const Handle& builder, const nb::tuple& thunk,
                       Coterie_ThunkKind kind, nb::handle grouping,
                       const nb::list& operands, Coterie_Reduction reduction,
                       nb::handle root, nb::handle pairs, bool is_asynchronous,
                       bool use_symmetric_buffer, const nb::tuple& rms_norm) {
  std::vector<Coterie_Operand> c_operands;
  for (const nb::handle fields : operands) {
    c_operands.push_back({ToSlice(fields[0]), ToSlice(fields[1]),
                          Integer<uint64_t>(fields[2]),
                          Integer<Coterie_ElementType>(fields[3])});
  }
  std::vector<int32_t> sources;
  std::vector<int32_t> targets;
  for (const nb::handle pair : pairs) {
    sources.push_back(Integer<int32_t>(pair[0]));
    targets.push_back(Integer<int32_t>(pair[1]));
  }
  Coterie_Slice residual = {};
  Coterie_Slice output_scale = {};
  Coterie_RmsNorm norm = {};
  if (!rms_norm.empty()) {
    residual = ToSlice(rms_norm[2]);
    output_scale = ToSlice(rms_norm[3]);
    norm = {.struct_size = Coterie_RmsNorm_STRUCT_SIZE,
            .weight = ToSlice(rms_norm[0]),
            .normed = ToSlice(rms_norm[1]),
            .residual = rms_norm[2].is_none() ? nullptr : &residual,
            .output_scale = rms_norm[3].is_none() ? nullptr : &output_scale,
            .hidden_size = Integer<uint64_t>(rms_norm[4]),
            .eps = nb::cast<float>(rms_norm[5]),
            .weight_bias = nb::cast<float>(rms_norm[6])};
  }
  return client::ProgramBuilder_AddCollective(
             {.builder = BuilderOf(builder),
              .thunk = ToThunkInfo(thunk),
              .kind = kind,
              .grouping = Integer<int32_t>(grouping),
              .operands = c_operands.data(),
              .num_operands = c_operands.size(),
              .reduction = reduction,
              .root = Integer<int32_t>(root),
              .sources = sources.data(),
              .targets = targets.data(),
              .num_pairs = sources.size(),
              .is_asynchronous = is_asynchronous,
              .use_symmetric_buffer = use_symmetric_buffer,
              .rms_norm = rms_norm.empty() ? nullptr : &norm})
      .async_id;
}

void AddDone(const Handle& builder, const nb::tuple& thunk,
             nb::handle async_id) {
  client::ProgramBuilder_AddDone({.builder = BuilderOf(builder),
                                  .thunk = ToThunkInfo(thunk),
                                  .async_id = Integer<uint64_t>(async_id)});
}

void AddCall(const Handle& builder, const nb::tuple& thunk, nb::handle name,
             const nb::list& uses) {
  std::vector<Coterie_BufferUse> c_uses;
  for (const nb::handle fields : uses)
    c_uses.push_back({ToSlice(fields[0]), IsTrue(fields[1])});
  client::ProgramBuilder_AddCall({.builder = BuilderOf(builder),
                                  .thunk = ToThunkInfo(thunk),
                                  .name = CString(name),
                                  .uses = c_uses.data(),
                                  .num_uses = c_uses.size()});
}

nb::object BuildProgram(const Handle& builder) {
  return Resource::Adopt<client::Program>(
      client::ProgramBuilder_Build({.builder = BuilderOf(builder)}).program);
}

nb::object LoadProgram(const Array& saved, nb::handle devices) {
  const auto ids = Integers<int64_t>(devices);
  return Resource::Adopt<client::Program>(
      CallPlugin(client::Program_Load, {.data = saved.data(),
                                        .size = saved.nbytes(),
                                        .devices = ids.data(),
                                        .num_devices = ids.size()})
          .program);
}

nb::tuple DescribeProgram(const Handle& program) {
  const auto pinned = program.Pin<client::Program>();
  const auto info = client::Program_GetInfo({.program = pinned.address});
  return nb::make_tuple(
      TupleOf(info.devices, size_t{info.num_replicas} * info.num_partitions),
      TupleOf(info.allocation_sizes, info.num_allocations), info.num_thunks);
}

nb::bytes SaveProgram(const Handle& program) {
  const auto saved =
      CallPlugin(client::Program_Save,
                 {.program = program.Pin<client::Program>().address});
  const client::Blob blob(saved.blob);
  return nb::bytes(saved.data, saved.size);
}

Coterie_Error* RunCallThunk(Coterie_Callback_Args* args) {
  return RunCallback([args] {
    nb::list buffers;
    for (const Coterie_Buffer& buffer :
         std::span(args->buffers, args->num_buffers)) {
      buffers.append(nb::make_tuple(reinterpret_cast<uintptr_t>(buffer.data),
                                    buffer.size));
    }
    Dispatch(args->user_arg,
             nb::make_tuple(buffers,
                            reinterpret_cast<uintptr_t>(args->cuda_stream)));
  });
}

nb::object CreateExecutor(const Handle& client, const Handle& program,
                          nb::handle device, nb::handle device_ordinal,
                          nb::handle local_devices, const nb::list& callbacks,
                          nb::handle communication_id) {
  const auto ids = Integers<int64_t>(local_devices);
  std::vector<Coterie_Callback> entries;
  for (const nb::handle fields : callbacks) {
    entries.push_back({CString(fields[0]), &RunCallThunk,
                       reinterpret_cast<void*>(Integer<uintptr_t>(fields[1]))});
  }
  return Resource::Adopt<client::Executor>(
      CallPlugin(client::Executor_Create,
                 {.client = client.Pin<client::Client>().address,
                  .program = program.Pin<client::Program>().address,
                  .device = Integer<int64_t>(device),
                  .device_ordinal = Integer<int32_t>(device_ordinal),
                  .local_devices = ids.data(),
                  .num_local_devices = ids.size(),
                  .callbacks = entries.data(),
                  .num_callbacks = entries.size(),
                  .communication_id = Integer<int64_t>(communication_id)})
          .executor);
}

// The Event also keeps `callbacks`.
nb::object RunExecutor(const Handle& executor, const Launcher& launcher,
                       nb::handle run_id, const nb::list& arrays,
                       nb::object callbacks) {
  std::vector<Array> kept = {{.owner = std::move(callbacks)}};
  std::vector<Coterie_Buffer> buffers;
  for (const nb::handle array : arrays)
    buffers.push_back(kept.emplace_back(nb::cast<Array&>(array)).output());
  const auto pinned = executor.Pin<client::Executor>();
  const auto id = Integer<int64_t>(run_id);
  return launcher.Launch(
      [&](const Coterie_Launch& launch) {
        client::Executor_Run({.executor = pinned.address,
                              .run_id = id,
                              .buffers = buffers.data(),
                              .num_buffers = buffers.size(),
                              .launch = launch});
      },
      kept);
}

}  // namespace

void DefineProgram(nb::module_& module) {
  const nb::arg any;
  const auto optional = any.none();
  module.def("create_builder", &CreateBuilder, any, any, any, optional);
  module.def("add_grouping", &AddGrouping, any, any, any, optional, optional);
  module.def("add_collective", &AddCollective);
  module.def("add_done", &AddDone);
  module.def("add_call", &AddCall);
  module.def("build_program", &BuildProgram);
  module.def("load_program", &LoadProgram, any, optional);
  module.def("describe_program", &DescribeProgram);
  module.def("save_program", &SaveProgram);
  module.def("create_executor", &CreateExecutor, any, any, any, any, optional,
             any, any);
  module.def("run_executor", &RunExecutor);
}

}  // namespace coterie::python
