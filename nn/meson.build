public_includes += include_directories('include')
sources += files(
  'containers.cpp',
  'init.cpp',
  'layers.cpp',
  'losses.cpp',
  'models/mlp.cpp',
  'models/resnet.cpp',
  'models/tabular.cpp',
  'module.cpp',
  'state_dict.cpp',
)
