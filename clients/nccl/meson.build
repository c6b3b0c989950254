# The kernel is compiled once, and then assembled for each GPU. That is several times
# quicker than compiling it for each.
scale_targets = ['compute_' + architectures[0]]
foreach architecture : architectures
  scale_targets += 'sm_' + architecture
endforeach
scale_fatbin = custom_target(
  input: 'scale.cu',
  output: 'scale.fatbin',
  depfile: 'scale.fatbin.d',
  command: [
    [nvcc, '--std=c++20', '--fatbin', '--ftz=false', '-I' + meson.project_source_root()],
    ['-arch=' + scale_targets[0], '-code=' + ','.join(scale_targets)],
    ['-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
  ],
)
embedded_scale = static_library(
  'embedded_scale',
  custom_target(
    input: scale_fatbin,
    output: 'scale_fatbin.c',
    command: [embed, 'coterie_scale_fatbin', '@INPUT@'],
    capture: true,
  ),
  override_options: ['unity=off'],
)

drop_in_exports = meson.current_source_dir() / 'exports/exports.map'
# One plain file with NCCL's soname, since a wheel cannot hold links. No search path has
# its folder.
drop_in = shared_module(
  'nccl',
  'call.cc',
  'comm.cc',
  'config.cc',
  'errors.cc',
  'exports/collectives.cc',
  'exports/communicators.cc',
  'exports/creation.cc',
  'exports/forwarded.cc',
  'exports/memory.cc',
  'formed_comm.cc',
  'gpu.cc',
  'group.cc',
  'jobs.cc',
  'launcher.cc',
  'library_search.cc',
  'log.cc',
  'plugin.cc',
  'real_comm.cc',
  'real_library.cc',
  'rendezvous.cc',
  'replicated_store.cc',
  'rank_table.cc',
  'scale_kernel.cc',
  'served_comm.cc',
  'stream_gate.cc',
  'task_runner.cc',
  'threads.cc',
  'variables.cc',
  'waiting.cc',
  'windows.cc',
  link_with: embedded_scale,
  dependencies: [client_common, cuda_headers],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: [
    ['-Wl,-soname,libnccl.so.2', '-Wl,--version-script=' + drop_in_exports],
    ['-Wl,-z,nodelete', '-Wl,--gc-sections'],
    # The library is loaded ahead of all others. If it brought in the system's libstdc++,
    # a program that comes with a newer one, as under conda, would not get its own.
    ['-static-libstdc++', '-static-libgcc'],
  ],
  link_depends: drop_in_exports,
  name_suffix: 'so.2',
  # More would add only time to the build.
  override_options: ['unity_size=40'] + (get_option('optimization') == '3' ? ['optimization=1'] : []),
  install: true,
  install_dir: install_folders['lib'] / 'coterie-nccl',
)
