runtime_test_sources += files(
  'cpu_quota_test.cc',
)
