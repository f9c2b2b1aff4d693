public_includes += include_directories('include')
sources += files(
  'containers.cpp',
  'init.cpp',
  'layers.cpp',
  'losses.cpp',
  'models/bert.cpp',
  'models/configs.cpp',
  'models/generate.cpp',
  'models/gpt2.cpp',
  'models/language_model.cpp',
  'models/mlp.cpp',
  'models/pretrained.cpp',
  'models/resnet.cpp',
  'models/tabular.cpp',
  'module.cpp',
  'state_dict.cpp',
  'surgery.cpp',
)
