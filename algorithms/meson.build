public_includes += include_directories('include')
sources += files(
  'gradient_clipping.cpp',
)
