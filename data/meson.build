public_includes += include_directories('include')
sources += files(
  'batch.cpp',
  'byte_stream.cpp',
  'dataset.cpp',
  'idx.cpp',
  'image_sets.cpp',
  'loader.cpp',
  'transforms.cpp',
)
