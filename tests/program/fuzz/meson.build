# Every build compiles it, so that it cannot rot. Only clang can link it.
with_libfuzzer = cpp.get_id() == 'clang' and sanitized
build_target(
  'load_program',
  'load_program.cc',
  with_libfuzzer ? [program_format_sources, files('../../../runtime/base/blame.cc', '../../../runtime/collective/norm_checks.cc')] : lite_schema[1],
  target_type: with_libfuzzer ? 'executable' : 'static_library',
  cpp_args: with_libfuzzer ? '-fsanitize=fuzzer' : [],
  link_args: with_libfuzzer ? '-fsanitize=fuzzer' : [],
  dependencies: [abseil, c_api, protobuf_lite],
  override_options: ['unity=off'],
  include_directories: source_root,
)
