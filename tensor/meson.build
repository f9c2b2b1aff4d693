public_includes += include_directories('include')
sources += {'tensor': files(
  'allocator.cpp',
  'devices.cpp',
  'dlpack.cpp',
  'factories.cpp',
  'layout.cpp',
  'packing.cpp',
  'pages.cpp',
  'precision.cpp',
  'print.cpp',
  'quantized.cpp',
  'random.cpp',
  'raw.cpp',
  'safetensors.cpp',
  'tensor.cpp',
  'tracing.cpp',
)}
