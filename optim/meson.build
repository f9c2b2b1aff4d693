public_includes += include_directories('include')
sources += {'optim': files(
  'adam.cpp',
  'follow.cpp',
  'lamb.cpp',
  'lookahead.cpp',
  'muon.cpp',
  'optimizer.cpp',
  'rmsprop.cpp',
  'sam.cpp',
  'schedulers.cpp',
  'sgd.cpp',
  'sparse_adam.cpp',
  'time.cpp',
)}
