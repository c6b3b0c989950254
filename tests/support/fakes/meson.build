# On LD_LIBRARY_PATH, this folder gives a process a GPU that runs on the CPU.
fakes_directory = meson.current_build_dir()
fakes = []
old_nccl = []

if with_cuda
  cpu_grid = declare_dependency(
    link_with: static_library(
      'cpu_grid',
      'cpu_grid.cc',
      'fibers.cc',
      cpp_args: [runtime_args, test_support_args],
      dependencies: [c_api, cuda_headers],
      include_directories: source_root,
    ),
    compile_args: runtime_args,
    dependencies: [c_api, cuda_headers, threads],
    include_directories: source_root,
  )
  fake_cuda = shared_library(
    'cuda',
    'fake_cuda_copies.cc',
    'fake_cuda_devices.cc',
    'fake_cuda_graphs.cc',
    'fake_cuda_host_memory.cc',
    'fake_cuda_kernels.cc',
    'fake_cuda_memory.cc',
    'fake_cuda_multicast.cc',
    'fake_cuda_state.cc',
    'fake_cuda_streams.cc',
    'fake_cuda_switch.cc',
    'fake_cuda_virtual_memory.cc',
    'fake_machine.cc',
    cpp_args: '-fno-strict-aliasing',
    dependencies: [c_api, cpu_grid, cuda_headers, dl],
    # The kernels are many, and their speed here does not matter.
    override_options: ['optimization=1'],
    soversion: '1',
  )
  nccl_sources = files('fake_nccl.cc', 'fake_nccl_large_comm.cc', 'fake_nccl_operations.cc')
  nccl_library = {
    'dependencies': [client_common, cuda_headers],
    'link_with': fake_cuda,
    'override_options': ['optimization=1'],
    # Its own groups must not go to a preloaded drop-in. The real NCCL's do not.
    'link_args': '-Wl,-Bsymbolic-functions',
  }
  fake_nccl = shared_library(
    'nccl',
    nccl_sources,
    'fake_nccl_device_api.cc',
    'fake_nccl_memory.cc',
    'fake_nccl_peer_windows.cc',
    soversion: '2',
    kwargs: nccl_library,
  )
  old_nccl = shared_library('old_nccl', nccl_sources, kwargs: nccl_library)
  fake_profiler = shared_module('profiler', 'fake_profiler.cc', dependencies: cuda_headers)
  fake_nvml = shared_library(
    'nvidia-ml',
    'fake_nvml.cc',
    dependencies: cuda_headers,
    include_directories: source_root,
    link_with: fake_cuda,
    soversion: '1',
  )
  fakes = [fake_cuda, fake_nccl, fake_nvml, fake_profiler]

  test(
    'fake_cuda',
    executable(
      'fake_cuda_test',
      'fake_cuda_test.cc',
      dependencies: [c_api, cuda_headers, gtest],
      include_directories: source_root,
      link_with: fake_cuda,
      override_options: ['optimization=0'],
    ),
    protocol: 'gtest',
    suite: 'support',
  )
endif
