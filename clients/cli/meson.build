cli_dependencies = [abseil, client_common, json]

# Everything but main, since the tests and the comparison benchmarks use it too.
cli = declare_dependency(
  link_with: static_library(
    'cli',
    'bench.cc',
    'bench_config.cc',
    'bench_rank.cc',
    'bench_run.cc',
    'child_processes.cc',
    'command_line.cc',
    'diagnose.cc',
    'divergence.cc',
    'environment.cc',
    'flight_records.cc',
    'info.cc',
    'input_file.cc',
    'json_file.cc',
    'launcher.cc',
    'pattern.cc',
    'plugin_options.cc',
    'report.cc',
    'store_directory.cc',
    'values.cc',
    'workload.cc',
    cpp_args: '-DCOTERIE_VERSION="@0@"'.format(meson.project_version()),
    dependencies: [cli_dependencies, cli11],
  ),
  dependencies: cli_dependencies,
)

subdir('program')

coterie_command = executable('coterie', 'main.cc', dependencies: cli_program)
