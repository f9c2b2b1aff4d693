cli = static_library(
  'stretto-cli',
  files(
    'bench.cpp',
    'comparison.cpp',
    'epoch_scores.cpp',
    'export.cpp',
    'generate.cpp',
    'list.cpp',
    'commands.cpp',
    'output.cpp',
    'predict.cpp',
    'report.cpp',
    'report_page.cpp',
    'score.cpp',
    'tokenize.cpp',
    'train.cpp',
    'workloads.cpp',
  ),
  dependencies: [internal_dep, cli11],
  build_by_default: false,
  install: installs,
  override_options: cold_code,
)

stretto_cli_dep = declare_dependency(link_with: cli, dependencies: stretto_recipes_dep)
meson.override_dependency('stretto-cli', stretto_cli_dep)
