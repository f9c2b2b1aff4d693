example_link_args = []
if get_option('static_examples')
  assert(not onednn.found(), 'oneDNN is a shared library, so static_examples needs -Donednn=disabled')
  example_link_args = ['-static']
endif

foreach name : ['callback', 'minimal', 'own_method', 'trainer']
  examples += executable(name, name + '.cpp', dependencies: stretto_dep, link_args: example_link_args)
endforeach
# These need CIFAR-10, so the tests only build them.
foreach name : ['cifar_functional', 'cifar_trainer']
  executable(name, name + '.cpp', dependencies: stretto_dep, link_args: example_link_args)
endforeach
if has_program
  predict_example = executable('predict', 'predict.cpp', dependencies: stretto_recipes_dep, link_args: example_link_args)
  add_languages('c', native: false)
  examples += executable('from_c', 'from_c.c', dependencies: stretto_recipes_dep, link_args: example_link_args, link_language: 'cpp')
endif
