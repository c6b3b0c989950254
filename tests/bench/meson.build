# Benchmarks, not tests: their figures depend on the machine and its load.
comparison = declare_dependency(
  link_with: static_library(
    'comparison',
    'comparison.cc',
    'nccl_variables.cc',
    'scoreboard.cc',
    dependencies: cli,
  ),
  dependencies: cli,
)

mpi = dependency('mpi', language: 'c', required: false, include_type: 'system')
if mpi.found()
  executable(
    'versus_mpi',
    'versus_mpi.cc',
    # Only the C interface is linked.
    cpp_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
    dependencies: [comparison, mpi],
  )
endif

if with_cuda
  executable(
    'versus_nccl',
    'direct_nccl.cc',
    'versus_nccl.cc',
    dependencies: [comparison, cuda_headers],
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
  )
endif
