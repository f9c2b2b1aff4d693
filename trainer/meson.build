public_includes += include_directories('include')
sources += files(
  'checkpoint.cpp',
  'events.cpp',
  'file_logger.cpp',
  'in_memory_logger.cpp',
  'inference.cpp',
  'json_lines_logger.cpp',
  'metrics.cpp',
  'model.cpp',
  'monitors.cpp',
  'profiler.cpp',
  'progress_bar.cpp',
  'run_folder.cpp',
  'stoppers.cpp',
  'tensorboard_logger.cpp',
  'train_step.cpp',
  'trainer.cpp',
)
