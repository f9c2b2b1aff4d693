recipe_names = [
  'bert-base-c4',
  'bert-lamb',
  'cifar10-94',
  'cifar10-fast',
  'cifar10-resnet20',
  'cifar10-resnet56',
  'cola',
  'deeplabv3-ade20k',
  'deeplabv3-camvid',
  'efficientnet-imagenet',
  'fashion-mnist',
  'finetune-images',
  'glue-sst2',
  'gpt2-openwebtext',
  'gpt2-tiny',
  'mnli',
  'movielens',
  'mrpc',
  'qnli',
  'qqp',
  'resnet50-imagenet',
  'resnet50-imagenet-hot',
  'resnet50-imagenet-medium',
  'resnet50-imagenet-mild',
  'rte',
  'sst2',
  'sst2-lora',
  'stsb',
  'tabular',
  'unet-brats',
  'unet-hippocampus',
  'wnli',
]
recipe_texts = []
foreach name : recipe_names
  text = fs.read('recipes' / name + '.yaml')
  recipe_texts += '{"' + name + '", R"yaml(' + text + ')yaml"}'
endforeach

recipes = static_library(
  'stretto-recipes',
  files(
    'recipe/builtin_algorithms.cpp',
    'recipe/builtin_data.cpp',
    'recipe/builtin_listeners.cpp',
    'recipe/builtin_models.cpp',
    'recipe/builtin_optimizers.cpp',
    'recipe/builtin_schedulers.cpp',
    'recipe/c_api.cpp',
    'recipe/catalogue.cpp',
    'recipe/image_data.cpp',
    'recipe/load_run.cpp',
    'recipe/options.cpp',
    'recipe/predict_images.cpp',
    'recipe/pretrained_resnet.cpp',
    'recipe/ranks.cpp',
    'recipe/recipe.cpp',
    'recipe/run.cpp',
    'recipe/setting.cpp',
    'recipe/text_data.cpp',
    'recipe/text_models.cpp',
    'recipe/vision_models.cpp',
    'recipe/yaml.cpp',
  ),
  configure_file(
    input: 'recipe/builtin_recipes.cpp.in',
    output: 'builtin_recipes.cpp',
    configuration: {'RECIPES': ',\n'.join(recipe_texts)},
  ),
  cpp_pch: 'precompiled/programs.h',
  dependencies: [internal_dep, yaml],
  cpp_args: fuzzing_args,
  build_by_default: false,
  install: installs,
  override_options: cold_code,
)

# The library with load_run, for users' programs.
stretto_recipes_dep = declare_dependency(link_with: recipes, dependencies: stretto_dep)
meson.override_dependency('stretto-recipes', stretto_recipes_dep)

program = executable(
  'stretto',
  files(
    'program/bench.cpp',
    'program/comparison.cpp',
    'program/list.cpp',
    'program/main.cpp',
    'program/output.cpp',
    'program/predict.cpp',
    'program/report.cpp',
    'program/report_page.cpp',
    'program/score.cpp',
    'program/text.cpp',
    'program/train.cpp',
  ),
  cpp_pch: 'precompiled/programs.h',
  link_with: recipes,
  dependencies: [internal_dep, cli11],
  build_by_default: installs,
  install: installs,
  override_options: cold_code,
)
