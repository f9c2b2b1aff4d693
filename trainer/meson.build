public_includes += include_directories('include')
sources += files(
  'events.cpp',
  'in_memory_logger.cpp',
  'metrics.cpp',
  'model.cpp',
  'progress_bar.cpp',
  'run_folder.cpp',
  'steps.cpp',
  'trainer.cpp',
)
