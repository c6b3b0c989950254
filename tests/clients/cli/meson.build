corrupting_plugin = shared_module(
  'corrupting_plugin',
  '../../support/corrupting_plugin.cc',
  dependencies: [c_api, dl],
)

mpirun = find_program('mpirun', required: false)
open_mpi = find_program('mpirun.openmpi', required: false)
hydra = find_program('mpiexec.hydra', required: false)

cli_test_paths = []
foreach name, path : {
  'COMMAND_PATH': coterie_command.full_path(),
  'PLUGIN_PATH': plugin.full_path(),
  'CORRUPTING_PLUGIN_PATH': corrupting_plugin.full_path(),
  'REGROUP_EXAMPLE_PATH': regroup_example.full_path(),
  'PROGRAM_EXAMPLE_PATH': program_example.full_path(),
  'LAYER_PATH': meson.project_source_root() / 'clients/examples/layer.txtpb',
  'FAKES_PATH': fakes_directory,
  'OPEN_MPI_PATH': open_mpi.found() ? open_mpi.full_path() : '',
  'HYDRA_PATH': hydra.found() ? hydra.full_path() : '',
  'MPIRUN_PATH': mpirun.found() ? mpirun.full_path() : '',
}
  cli_test_paths += '-D@0@="@1@"'.format(name, path)
endforeach

cli_test = executable(
  'cli_test',
  'bench_test.cc',
  'check_test.cc',
  'command_line_test.cc',
  'diagnose_test.cc',
  'pattern_test.cc',
  'process.cc',
  'processes_test.cc',
  'program_test.cc',
  'recorded_job.cc',
  'tune_test.cc',
  'usage_test.cc',
  'values_test.cc',
  with_cuda ? ['check_gpu_test.cc', 'gpu_test.cc'] : [],
  cpp_args: cli_test_paths,
  override_options: unoptimized,
  dependencies: [cli, gtest, gmock],
)

# These cases sleep until a limit has passed.
cli_stalls = 'Check.EndsEveryKindOfStall:*.SkipsWhatItHasNoTimeForAndSaysSo'
foreach name, part : {'cli': ['-' + cli_stalls, []], 'cli_stalls': [cli_stalls, 'waiting']}
  test(
    name,
    cli_test,
    args: '--gtest_filter=' + part[0],
    protocol: 'gtest',
    suite: ['cli', part[1]],
    depends: [coterie_command, plugin, corrupting_plugin, program_example, regroup_example, fakes, old_nccl],
    priority: 1,
    timeout: 300,
  )
endforeach
