# GCC warns that ThreadSanitizer ignores fences. Ours order wake-ups, not data.
runtime_args = cpp.get_supported_arguments('-Wno-tsan')

runtime_sources = files(
  'backend/allocation.cc',
  'backend/completion_queue.cc',
  'backend/event.cc',
  'backends/common/kernel_watch.cc',
  'backends/common/range_exchange.cc',
  'backends/cpu/common/cpu_communicator.cc',
  'backends/cpu/common/cpu_queue.cc',
  'backends/cpu/common/cpu_stream.cc',
  'backends/cpu/common/doorbell.cc',
  'backends/cpu/common/poison.cc',
  'backends/cpu/common/writer.cc',
  'backends/cpu/shm/mapping.cc',
  'backends/cpu/shm/rounds.cc',
  'backends/cpu/shm/shm_backend.cc',
  'backends/cpu/shm/shm_memory.cc',
  'backends/cpu/shm/shm_transport.cc',
  'backends/cpu/shm/transfers.cc',
  'base/blame.cc',
  'base/cancellation_token.cc',
  'base/digest.cc',
  'base/exit_gate.cc',
  'base/exit_hook.cc',
  'base/posix.cc',
  'base/shared_library.cc',
  'base/wait_callback.cc',
  'bootstrap/bootstrap_group.cc',
  'bootstrap/contribution.cc',
  'bootstrap/descriptor_socket.cc',
  'bootstrap/directory_store.cc',
  'bootstrap/folder_lease.cc',
  'bootstrap/identity.cc',
  'bootstrap/job_identity.cc',
  'bootstrap/membership.cc',
  'bootstrap/memory_store.cc',
  'bootstrap/messages.cc',
  'bootstrap/process_stamp.cc',
  'bootstrap/rendezvous.cc',
  'bootstrap/shared_memory.cc',
  'bootstrap/size_check.cc',
  'bootstrap/store.cc',
  'bootstrap/store_all_gather.cc',
  'bootstrap/survivor_agreement.cc',
  'bootstrap/topology.cc',
  'client/atomic_store.cc',
  'client/catalog.cc',
  'client/checked_store.cc',
  'client/client.cc',
  'clique/clique.cc',
  'clique/clique_cache.cc',
  'clique/clique_key.cc',
  'clique/device_communicator_cache.cc',
  'clique/join.cc',
  'clique/local_rank.cc',
  'clique/monitor.cc',
  'clique/registration.cc',
  'clique/regroup.cc',
  'clique/run_rendezvous.cc',
  'clique/split.cc',
  'clique/task_states.cc',
  'collective/argument_checks.cc',
  'collective/batch_builder.cc',
  'collective/batch_builder_lists.cc',
  'collective/call_errors.cc',
  'collective/group_checks.cc',
  'collective/symmetric_memory.cc',
  'collective/window_table.cc',
  'fault/blame_analysis.cc',
  'fault/failure_messages.cc',
  'fault/failure_propagator.cc',
  'fault/failure_relay.cc',
  'fault/fault_handler.cc',
  'fault/flight_recorder/call_ring.cc',
  'fault/flight_recorder/flight_record.cc',
  'fault/flight_recorder/flight_recorder.cc',
  'fault/liveness_lock.cc',
  'fault/liveness_monitor.cc',
  'fault/node_state.cc',
  'fault/posted_calls.cc',
  'fault/process_waits.cc',
  'fault/rank_state.cc',
  'fault/stall_probe.cc',
  'fault/wait_graph.cc',
  'fault/wait_state.cc',
  'options/options.cc',
  'program/exec/call_thunk.cc',
  'program/exec/clique_binding.cc',
  'program/exec/collective_thunk.cc',
  'program/exec/executor.cc',
  'program/exec/kernel_metadata.cc',
  'program/exec/metadata_thunk.cc',
  'program/exec/multimem_registry.cc',
  'program/exec/run_health.cc',
  'program/exec/schedule.cc',
  'tuning/algorithm.cc',
  'tuning/algorithm_table.cc',
  'tuning/default_tuning.cc',
  'tuning/tuning.cc',
  'tuning/tuning_file.cc',
)

subdir('bootstrap')
runtime_sources += messages_code[1]

# Every build has every algorithm's descriptor, so that it accepts the same options
# and tuning files. These files need no CUDA.
algorithm_sources = files(
  'backends/gpu/nccl/nccl_algorithm.cc',
  'backends/gpu/peer/arguments.cc',
  'backends/gpu/peer/kernel.cc',
  'backends/gpu/peer/launcher.cc',
  'backends/gpu/peer/plan.cc',
)
subdir('backends/cpu/shm/algorithms')
subdir('backends/gpu/peer/algorithms')

subdir('program/ir')
runtime_sources += lite_schema[1]

if with_cuda
  runtime_sources += files(
    'backends/gpu/common/failed_work.cc',
    'backends/gpu/common/gpu_backend.cc',
    'backends/gpu/common/gpu_communicator.cc',
    'backends/gpu/common/gpu_event.cc',
    'backends/gpu/common/gpu_memory.cc',
    'backends/gpu/common/gpu_queue.cc',
    'backends/gpu/common/gpu_reclaimer.cc',
    'backends/gpu/common/gpu_stream.cc',
    'backends/gpu/common/mapping.cc',
    'backends/gpu/common/multicast.cc',
    'backends/gpu/common/shared_gpu/redundant_edges.cc',
    'backends/gpu/common/shared_gpu/shared_gpu.cc',
    'backends/gpu/common/stream_hold.cc',
    'backends/gpu/common/stream_order.cc',
    'backends/gpu/common/stream_pool.cc',
    'backends/gpu/common/teardown.cc',
    'backends/gpu/common/work.cc',
    'backends/gpu/nccl/buffer_staging.cc',
    'backends/gpu/nccl/call_checker.cc',
    'backends/gpu/nccl/comm.cc',
    'backends/gpu/nccl/device_api.cc',
    'backends/gpu/nccl/epilogue.cc',
    'backends/gpu/nccl/library.cc',
    'backends/gpu/nccl/machine_state.cc',
    'backends/gpu/nccl/native_calls.cc',
    'backends/gpu/nccl/nccl_connector.cc',
    'backends/gpu/nccl/nccl_transport.cc',
    'backends/gpu/nccl/ordered_reduction.cc',
    'backends/gpu/peer/kernel_loader.cc',
    'backends/gpu/peer/peer_connector.cc',
    'backends/gpu/peer/peer_transport.cc',
    'backends/gpu/peer/probe.cc',
    'backends/gpu/router/router.cc',
    'client/gpu_catalog.cc',
    'cuda/cuda_event.cc',
    'cuda/device.cc',
    'cuda/driver.cc',
    'cuda/graph_nodes.cc',
    'cuda/pinned.cc',
    'cuda/virtual_memory.cc',
    'program/exec/nvtx_profile_range.cc',
  )
  subdir('backends/gpu')
  runtime_sources += embedded_kernels
else
  runtime_sources += files('client/no_gpu_catalog.cc', 'program/exec/no_profile_range.cc')
endif

runtime_library = {
  # Lets the compiler vectorize loops that choose between float results.
  'cpp_args': [runtime_args, '-fno-trapping-math'],
  'dependencies': [abseil, c_api, cuda_headers, highway, json, protobuf_lite],
  'gnu_symbol_visibility': 'inlineshidden',
  'include_directories': source_root,
}
runtime = declare_dependency(
  link_with: [
    static_library('runtime', runtime_sources, kwargs: runtime_library),
    # These call the schema's types by names that mean other things in the rest.
    static_library('program_format', program_format_sources, kwargs: runtime_library),
    static_library(
      'runtime_apart',
      # Highway includes it again for each instruction set.
      'backends/cpu/common/reduce.cc',
      # A test links a plugin with another in its place.
      'bootstrap/protocol.cc',
      # Generated code has private names of its own.
      messages_code,
      override_options: ['unity=off'],
      kwargs: runtime_library,
    ),
  ],
  # Algorithms register themselves, so nothing refers to their files.
  link_whole: static_library('algorithms', algorithm_sources, kwargs: runtime_library),
  compile_args: runtime_args,
  dependencies: [abseil, c_api, dl, highway, protobuf_lite, threads],
  include_directories: source_root,
  sources: [lite_schema[1], messages_code[1]],
)
