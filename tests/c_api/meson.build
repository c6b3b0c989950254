test(
  'kernel_header_plain_cpp',
  executable(
    'plain_cpp_test',
    'plain_cpp_test.cc',
    cpp_args: ['-pedantic', '-Wall', '-Wextra', '-Werror'],
    override_options: ['cpp_std=c++17'],
    include_directories: source_root,
    dependencies: [c_api, threads],
  ),
  suite: ['kernel_header', 'sanitize'],
)

if not with_cuda
  subdir_done()
endif

barrier_instructions = ['ld.acquire.sys', 'st.release.sys']
multimem_instructions = ['multimem.ld_reduce', 'multimem.st', 'fence.proxy.alias']
every_function = [files('every_function.cu'), '--std=c++17', '--has', barrier_instructions]
compilations = {
  'plugin_multimem': [
    [files('plugin_multimem.cu'), '--compiler=nvcc', '--arch=sm_90', '--std=c++20'],
    ['--has', multimem_instructions, 'ld.acquire.sys', 'st.release.sys'],
  ],
}
foreach compiler : ['nvcc', 'nvrtc']
  foreach arch, checks : {'sm_80': ['--lacks', 'multimem.'], 'sm_90': multimem_instructions}
    compilations += {
      f'@compiler@_@arch@': [every_function, checks, '--compiler', compiler, '--arch', arch],
    }
  endforeach
endforeach
foreach name, arguments : compilations
  test(
    'kernel_header_' + name,
    find_program('python3'),
    args: [files('gpu_compile_test.py'), arguments, '--toolkit', cuda_root],
    suite: 'kernel_header',
    timeout: 120,
  )
endforeach

# Only the suite `gpu` can run it.
if with_nccl_device_api
  nccl_device_api_test = executable(
    'nccl_device_api_test',
    'nccl_device_api_test.cc',
    embed_kernel.process('exchange.cu', extra_args: nccl_nvcc_args),
    dependencies: kernel_ranks,
    override_options: ['unity=off'],
  )
endif
