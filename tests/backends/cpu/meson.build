runtime_test_sources += files(
  'doorbell_test.cc',
  'normalize_test.cc',
  'reduce_test.cc',
  'writer_test.cc',
)
