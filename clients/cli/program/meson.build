# Text format needs the full runtime, which the plugin does without.
full_schema = custom_target(
  'full_schema',
  input: program_schema,
  output: ['program.pb.cc', 'program.pb.h'],
  command: [protoc, '-I' + schema_folder, '--cpp_out=@OUTDIR@', schema_folder / 'program.proto'],
)

cli_program = declare_dependency(
  link_with: static_library(
    'cli_program',
    full_schema,
    'command.cc',
    'device_run.cc',
    'listing.cc',
    'norm_checker.cc',
    'program_file.cc',
    'run.cc',
    'text_limits.cc',
    'thunk_checker.cc',
    dependencies: [cli, protobuf],
    override_options: barely_optimized,
  ),
  dependencies: [cli, protobuf],
)
