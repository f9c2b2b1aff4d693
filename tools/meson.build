# The program is linked here, so that it is build/tools/stretto.
program = executable(
  'stretto',
  '../cli/main.cpp',
  # The linker keeps the first copy of an inline function, which must be an optimised one.
  objects: hot_objects,
  dependencies: stretto_cli_dep,
  build_by_default: installs,
  install: installs,
  override_options: cold_code,
)
