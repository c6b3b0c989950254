# Benchmarks, not tests: their figures depend on the machine and its load.
comparison = declare_dependency(
  link_with: static_library(
    'comparison',
    'comparison.cc',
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
endif
