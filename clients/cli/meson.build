cli_dependencies = [abseil, client_common, json]

# The code that makes, times and checks calls.
cli_measuring = static_library(
  'cli_measuring',
  'bench/rank.cc',
  'bench/run.cc',
  'bench/workload.cc',
  'support/pattern.cc',
  dependencies: cli_dependencies,
)
# Nothing else is timed, and the parsers' templates are slow to optimize.
barely_optimized = ['optimization=' + (get_option('optimization') == '0' ? '0' : '1')]

# Everything but main, since the tests and the comparison benchmarks use it too.
cli = declare_dependency(
  link_with: static_library(
    'cli',
    'bench/child_processes.cc',
    'bench/command.cc',
    'bench/config.cc',
    'bench/launch_context.cc',
    'bench/launcher.cc',
    'bench/report.cc',
    'check/advice.cc',
    'check/call_checker.cc',
    'check/checks.cc',
    'check/command.cc',
    'check/config.cc',
    'check/inference.cc',
    'check/local_ranks.cc',
    'check/machine.cc',
    'check/nccl_baseline.cc',
    'check/paths.cc',
    'check/recovery.cc',
    'check/result.cc',
    'check/routes.cc',
    'check/speed.cc',
    'check/supervisor.cc',
    'diagnose/command.cc',
    'diagnose/divergence.cc',
    'diagnose/finding.cc',
    'diagnose/flight_records.cc',
    'diagnose/json_file.cc',
    'diagnose/mismatches.cc',
    'diagnose/stalls.cc',
    'exec.cc',
    'info.cc',
    'support/command_line.cc',
    'support/environment.cc',
    'support/facts.cc',
    'support/input_file.cc',
    'support/output.cc',
    'support/plugin_options.cc',
    'support/values.cc',
    'tune/command.cc',
    'tune/tuning_table.cc',
    cpp_args: '-DCOTERIE_VERSION="@0@"'.format(meson.project_version()),
    dependencies: [cli_dependencies, cli11],
    link_with: cli_measuring,
    override_options: barely_optimized,
  ),
  dependencies: cli_dependencies,
)

subdir('program')

coterie_command = executable(
  'coterie',
  'main.cc',
  dependencies: cli_program,
  install: true,
  install_dir: install_folders['bin'],
)
