runtime_test_sources += files(
  'cpu_quota_test.cc',
  'periodic_task_test.cc',
)
