runtime_test_sources += files(
  'doorbell_test.cc',
  'network_test.cc',
  'normalize_test.cc',
  'reduce_test.cc',
  'ucx_api_test.cc',
  'writer_test.cc',
)
