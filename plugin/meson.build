export_map = meson.current_source_dir() / 'exports.map'
# The plugin's threads may outlive a dlclose, so its code must stay.
plugin_link_args = ['-Wl,--version-script=' + export_map, '-Wl,-z,nodelete']

plugin = shared_library(
  'coterie',
  'adapters.cc',
  'algorithms.cc',
  'allocation.cc',
  'api.cc',
  'blob.cc',
  'callback_store.cc',
  'client.cc',
  'clique.cc',
  'clique_health.cc',
  'clique_lock.cc',
  'communicator.cc',
  'device_communicator.cc',
  'error.cc',
  'event.cc',
  'executor.cc',
  'kernel_metadata.cc',
  'multimem.cc',
  'program.cc',
  'program_builder.cc',
  'signals.cc',
  'stream.cc',
  'symmetric_memory.cc',
  cpp_args: [
    runtime_args,
    '-DCOTERIE_PLUGIN_VERSION="@0@"'.format(meson.project_version()),
  ],
  dependencies: [c_api, runtime],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: plugin_link_args,
  link_depends: export_map,
  install: true,
  install_dir: install_folders['lib'],
)
