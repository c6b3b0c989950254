# `./dev example NAME` runs any executable of this file.
strict_c99 = ['-std=c99', '-pedantic', '-Wall', '-Wextra', '-Werror']

all_reduce_example = executable('all_reduce', 'all_reduce.c', c_args: strict_c99, dependencies: [c_api, dl])
test(
  'all_reduce_example',
  all_reduce_example,
  suite: 'examples',
  env: {'COTERIE_PLUGIN': plugin.full_path()},
  depends: plugin,
)

# tests/structure/tutorial_test.py runs the tutorial's programs, and checks what they print.
own_store_example = executable('own_store', 'own_store.c', c_args: strict_c99, dependencies: [c_api, dl, threads])
processes_example = executable(
  'processes',
  'processes.cc',
  # This holds coterie.hpp to C++17, and to the warnings that its users may have turned on.
  cpp_args: ['-pedantic', '-Wall', '-Wextra', '-Wshadow', '-Wsign-conversion', '-Werror'],
  dependencies: [c_api, dl],
  override_options: ['cpp_std=c++17', 'optimization=0'],
)
tutorial_example = executable(
  'tutorial',
  'tutorial/main.cc',
  'tutorial/program.cc',
  'tutorial/streams.cc',
  'tutorial/symmetric_memory.cc',
  with_cuda ? 'tutorial/graphs.cc' : [],
  cpp_args: with_cuda ? '-DCOTERIE_WITH_CUDA' : [],
  dependencies: [client_common, cuda_headers],
  override_options: ['optimization=0'],
)

regroup_example = executable('regroup', 'regroup.cc', dependencies: client_common, override_options: ['optimization=0'])
test(
  'regroup_example',
  regroup_example,
  suite: ['examples', 'sanitize'],
  env: {'COTERIE_PLUGIN': plugin.full_path()},
  depends: plugin,
)

program_example = executable('program', 'program.cc', dependencies: client_common, override_options: ['optimization=0'])
test(
  'program_example',
  program_example,
  suite: ['examples', 'sanitize'],
  env: {'COTERIE_PLUGIN': plugin.full_path()},
  depends: plugin,
)

custom_kernel_fatbin = []
if with_cuda
  # Turns a client's NAME.cu into the array coterie_NAME_fatbin.
  embed_kernel = generator(
    find_program('embed_kernel.sh'),
    arguments: [
      [embed.full_path(), 'coterie_@BASENAME@_fatbin', '@OUTPUT@'],
      [nvcc.full_path(), nvcc_args, '-I' + meson.project_source_root() / 'c_api'],
      ['@EXTRA_ARGS@', '@INPUT@'],
    ],
    output: '@BASENAME@_fatbin.c',
    depfile: '@BASENAME@_fatbin.c.d',
  )
  custom_kernel_fatbin = static_library(
    'custom_kernel_fatbin',
    embed_kernel.process('custom_kernel/all_reduce.cu'),
    override_options: ['unity=off'],
  )
endif

custom_kernel = executable(
  'custom_kernel',
  'custom_kernel/main.cc',
  'custom_kernel/rank.cc',
  link_with: custom_kernel_fatbin,
  cpp_args: with_cuda ? '-DCOTERIE_WITH_CUDA' : [],
  dependencies: [cli, cuda_headers],
)
custom_kernel_launches = {'threads': [], 'processes': ['--processes']}
foreach launch, flags : custom_kernel_launches
  test(
    'custom_kernel_example_' + launch,
    custom_kernel,
    args: ['--backend=host', '--ranks=3', flags],
    suite: 'examples',
    env: {'COTERIE_PLUGIN': plugin.full_path()},
    depends: plugin,
  )
endforeach
