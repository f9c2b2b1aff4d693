recipe_names = [
  'bert-base-c4',
  'bert-lamb',
  'cifar10-94',
  'cifar10-fast',
  'cifar10-resnet20',
  'cifar10-resnet20-fast',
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
  'gpt2-tiny-fast',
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
  text = fs.read('builtin' / name + '.yaml')
  recipe_texts += '  catalogue.add_recipe("' + name + '", R"yaml(' + text + ')yaml");'
endforeach

recipes = static_library(
  'stretto-recipes',
  files(
    'catalogue.cpp',
    'load_run.cpp',
    'options.cpp',
    'predict_images.cpp',
    'ranks.cpp',
    'recipe.cpp',
    'run.cpp',
    'yaml.cpp',
    'entries/algorithms.cpp',
    'entries/builtin_catalogue.cpp',
    'entries/host_data.cpp',
    'entries/image_data.cpp',
    'entries/listeners.cpp',
    'entries/optimizers.cpp',
    'entries/pretrained_resnet.cpp',
    'entries/schedulers.cpp',
    'entries/small_models.cpp',
    'entries/table_data.cpp',
    'entries/text_data.cpp',
    'entries/text_models.cpp',
    'entries/vision_models.cpp',
  ),
  c_api_sources,
  configure_file(
    input: 'entries/recipes.cpp.in',
    output: 'builtin_recipes.cpp',
    configuration: {'RECIPES': '\n'.join(recipe_texts)},
  ),
  dependencies: [internal_dep, yaml],
  cpp_args: fuzzing_args,
  build_by_default: false,
  install: installs,
  override_options: cold_code,
)

# The library with load_run, for users' programs.
stretto_recipes_dep = declare_dependency(link_with: recipes, dependencies: stretto_dep)
meson.override_dependency('stretto-recipes', stretto_recipes_dep)
