public_includes += include_directories('include')
sources += files(
  'allocator.cpp',
  'factories.cpp',
  'files.cpp',
  'layout.cpp',
  'print.cpp',
  'random.cpp',
  'raw.cpp',
  'safetensors.cpp',
  'tensor.cpp',
)
