# GCC warns that ThreadSanitizer ignores fences. Ours order wake-ups, not data.
runtime_args = cpp.get_supported_arguments('-Wno-tsan')

runtime_sources = files(
  'backends/host/collectives.cc',
  'backends/host/direct_collectives.cc',
  'backends/host/doorbell.cc',
  'backends/host/host_backend.cc',
  'backends/host/host_communicator.cc',
  'backends/host/host_stream.cc',
  'backends/host/mapping.cc',
  'backends/host/reduce.cc',
  'backends/host/rounds.cc',
  'backends/host/transfers.cc',
  'base/blame.cc',
  'base/cancellation_token.cc',
  'base/posix.cc',
  'base/shared_library.cc',
  'bootstrap/bulletin_board.cc',
  'bootstrap/descriptor_socket.cc',
  'bootstrap/directory_store.cc',
  'bootstrap/meeting.cc',
  'bootstrap/memory_store.cc',
  'bootstrap/range_exchange.cc',
  'bootstrap/roll_call.cc',
  'bootstrap/shared_memory.cc',
  'bootstrap/wire.cc',
  'client/catalog.cc',
  'client/client.cc',
  'clique/argument_checks.cc',
  'clique/batch_builder.cc',
  'clique/clique.cc',
  'clique/clique_key.cc',
  'clique/device_communicator_cache.cc',
  'clique/local_rank.cc',
  'clique/monitor.cc',
  'clique/registration.cc',
  'clique/window_table.cc',
  'core/allocation.cc',
  'core/call_errors.cc',
  'core/event.cc',
  'core/kernel_watch.cc',
  'core/options.cc',
  'core/store.cc',
  'core/symmetric_memory.cc',
  'thunks/kernel_metadata.cc',
  'thunks/multimem_registry.cc',
)

if with_cuda
  runtime_sources += files(
    'backends/nccl/comm.cc',
    'backends/nccl/device_api.cc',
    'backends/nccl/library.cc',
    'backends/nccl/native_calls.cc',
    'backends/nccl/nccl_connector.cc',
    'backends/nccl/nccl_path.cc',
    'backends/nccl/ordered_reduction.cc',
    'backends/peer/peer_connector.cc',
    'backends/peer/peer_path.cc',
    'backends/peer/plan.cc',
    'backends/peer/probe.cc',
    'backends/router/router.cc',
    'client/gpu_catalog.cc',
    'cuda/device.cc',
    'cuda/driver.cc',
    'cuda/gpu_backend.cc',
    'cuda/gpu_communicator.cc',
    'cuda/gpu_event.cc',
    'cuda/gpu_memory.cc',
    'cuda/gpu_stream.cc',
    'cuda/mapping.cc',
    'cuda/marker.cc',
    'cuda/multicast.cc',
    'cuda/pinned.cc',
    'cuda/stream_order.cc',
    'cuda/teardown.cc',
    'cuda/virtual_memory.cc',
  )
  subdir('cuda/kernels')
  runtime_sources += embedded_kernels
else
  runtime_sources += files('client/no_gpu_catalog.cc')
endif

runtime = declare_dependency(
  link_with: static_library(
    'runtime',
    runtime_sources,
    # Lets the compiler vectorize loops that choose between float results.
    cpp_args: [runtime_args, '-fno-trapping-math'],
    dependencies: [abseil, c_api, cuda_headers, highway],
    gnu_symbol_visibility: 'inlineshidden',
    include_directories: source_root,
  ),
  compile_args: runtime_args,
  dependencies: [abseil, c_api, dl, highway, threads],
  include_directories: source_root,
)
