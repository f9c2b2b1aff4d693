public_includes += include_directories('include')
sources += {'algorithms': files(
  'augmentations.cpp',
  'averaging.cpp',
  'builtin_surgeries.cpp',
  'common.cpp',
  'convolutions.cpp',
  'dropping.cpp',
  'factorize.cpp',
  'gradient_clipping.cpp',
  'lora.cpp',
  'mixing.cpp',
  'peft.cpp',
  'pixels.cpp',
  'selective_backprop.cpp',
  'seq_length_warmup.cpp',
  'shortening.cpp',
  'surgery.cpp',
  'surgery_record.cpp',
  'transformers.cpp',
  'whitening.cpp',
)}
low_rank_source = files('low_rank.cpp')
