public_includes += include_directories('include')
sources += files(
  'fused.cpp',
  'optimizer.cpp',
  'schedulers.cpp',
  'time.cpp',
)
