cli = static_library(
  'stretto-cli',
  files(
    'bench.cpp',
    'commands.cpp',
    'comparison.cpp',
    'epoch_scores.cpp',
    'export.cpp',
    'find_rate.cpp',
    'generate.cpp',
    'list.cpp',
    'output.cpp',
    'pages/assessment.cpp',
    'pages/curves.cpp',
    'pages/html.cpp',
    'predict.cpp',
    'prediction_file.cpp',
    'report.cpp',
    'score.cpp',
    'scores.cpp',
    'sweep.cpp',
    'sweep_plan.cpp',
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
