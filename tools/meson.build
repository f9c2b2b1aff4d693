# The program is linked here, so that it is build/tools/stretto.
program = executable(
  'stretto',
  '../cli/main.cpp',
  dependencies: stretto_cli_dep,
  build_by_default: installs,
  install: installs,
  override_options: cold_code,
)
