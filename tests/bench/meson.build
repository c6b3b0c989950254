# Benchmarks are not tests: their figures depend on the machine and its load.
comparison = declare_dependency(
  link_with: static_library(
    'comparison',
    'comparison.cc',
    'nccl_variables.cc',
    'rank_runner.cc',
    dependencies: cli,
  ),
  dependencies: cli,
)

foreach name : ['host_creation', 'failure_latency', 'idle_cliques', 'idle_wait']
  executable(name, name + '.cc', dependencies: comparison)
endforeach
foreach name : ['program_loading', 'program_overhead']
  executable(name, name + '.cc', dependencies: [cli, test_support])
endforeach

foreach name, module : {'openmpi': 'ompi-c', 'mpich': 'mpich'}
  mpi = dependency(module, method: 'pkg-config', required: false, include_type: 'system')
  if mpi.found()
    executable(
      'versus_' + name,
      'versus_mpi.cc',
      # Only the C interface is linked.
      cpp_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
      dependencies: [comparison, mpi],
    )
  endif
endforeach

if with_cuda
  direct_nccl = static_library(
    'direct_nccl',
    'direct_nccl.cc',
    'gpu_ranks.cc',
    dependencies: [comparison, cuda_headers],
  )
  foreach name : ['versus_nccl', 'launch_time', 'creation_versus_nccl']
    executable(
      name,
      name + '.cc',
      link_with: direct_nccl,
      dependencies: [comparison, cuda_headers],
    )
  endforeach

  executable('forwarding_time', 'forwarding_time.cc', dependencies: [client_common, cuda_headers])
  executable(
    'norm_versus_nccl',
    'norm_versus_nccl.cc',
    embed_kernel.process('decode_step.cu'),
    link_with: direct_nccl,
    dependencies: [comparison, cuda_headers],
    override_options: ['unity=off'],
  )

  executable(
    'put_round_trip',
    'put_round_trip.cc',
    link_with: direct_nccl,
    dependencies: [comparison, cuda_headers],
  )

  # cuBLAS comes with a whole CUDA toolkit, and not with the compiler's wheels.
  cublas = cpp.find_library(
    'cublas',
    dirs: cuda_root / 'lib64',
    has_headers: 'cublas_v2.h',
    header_args: cuda_flags,
    required: false,
  )
  if cublas.found()
    executable(
      'overlap_versus_nccl',
      'overlap_versus_nccl.cc',
      link_with: direct_nccl,
      dependencies: [comparison, cublas, cuda_headers],
    )
  endif

  side_by_side = executable(
    'side_by_side',
    'plugin_rank.cc',
    'side_by_side.cc',
    dependencies: [comparison, cuda_headers],
  )
  # It checks each side's sums, so it also serves as a test of itself.
  foreach name, flags : {'peer': ['--symmetric'], 'machines': ['--backend=nccl', '--machines']}
    test(
      'side_by_side_' + name,
      side_by_side,
      args: [
        ['--side=check_calls=false', '--side=check_calls=true'],
        ['--sizes=1K', '--batches=1', '--calls=2', flags],
      ],
      suite: 'bench',
      env: plugin_test_env,
      depends: plugin_test_depends,
      timeout: 120,
    )
  endforeach

  store_traffic = declare_dependency(
    link_with: static_library(
      'store_traffic',
      'serial_store.cc',
      'store_traffic.cc',
      dependencies: comparison,
    ),
    dependencies: comparison,
  )
  executable('store_operations', 'store_operations.cc', dependencies: store_traffic)
  test(
    'store_traffic',
    executable(
      'store_traffic_test',
      'store_traffic_test.cc',
      override_options: unoptimized,
      dependencies: [store_traffic, gtest],
    ),
    protocol: 'gtest',
    suite: 'bench',
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 120,
  )

  # NCCL's device API is compiled into kernels, so its headers must be those of
  # the NCCL that they run with. They go ahead of the toolkit's own.
  nccl_include = get_option('nccl_include')
  nccl_nvcc_args = nccl_include == '' ? [] : ['-I' + nccl_include]
  nccl_cpp_args = (nccl_include == '' ? [] : ['-isystem' + nccl_include]) + cuda_flags
  with_nccl_device_api = cpp.has_header('nccl_device.h', args: nccl_cpp_args)
endif

if with_cuda and with_nccl_device_api
  kernel_ranks = declare_dependency(
    link_with: static_library(
      'kernel_ranks',
      'kernel_ranks.cc',
      cpp_args: nccl_cpp_args,
      dependencies: comparison,
    ),
    compile_args: nccl_cpp_args,
    dependencies: comparison,
  )
  executable(
    'barrier_versus_nccl',
    'barrier_versus_nccl.cc',
    embed_kernel.process('barriers.cu', extra_args: nccl_nvcc_args),
    dependencies: kernel_ranks,
    override_options: ['unity=off'],
  )
endif
