gpu_function = files('no_gpu_function.cc')
if with_cuda
  fatbin = custom_target(
    input: 'kernels.cu',
    output: 'test.fatbin',
    depfile: 'test.fatbin.d',
    command: [
      [nvcc, nvcc_args, '-I' + meson.project_source_root() / 'c_api'],
      ['-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
    ],
  )
  gpu_function = [
    files('gpu_function.cc'),
    custom_target(
      input: fatbin,
      output: 'test_fatbin.c',
      command: [embed, 'coterie_test_fatbin', '@INPUT@'],
      capture: true,
    ),
  ]
endif

# Apart from test_support, since ThreadSanitizer must see what kernels touch.
test_kernels = declare_dependency(
  link_with: static_library(
    'test_kernels',
    'exchange.cc',
    gpu_function,
    dependencies: [test_support, cuda_headers],
    override_options: ['unity=off'],
  ),
  dependencies: test_support,
)
