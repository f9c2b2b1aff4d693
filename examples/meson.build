foreach name : ['callback', 'gan', 'minimal', 'own_method', 'trainer', 'vae']
  examples += executable(name, name + '.cpp', dependencies: stretto_dep)
endforeach
# Highway includes this file again for each instruction set, so it must be its own unit.
examples += executable('own_op', 'own_op.cpp', dependencies: [stretto_dep, header_libraries], override_options: ['unity=off'])
# These need CIFAR-10, so the tests only build them.
foreach name : ['cifar_functional', 'cifar_trainer']
  executable(name, name + '.cpp', dependencies: stretto_dep)
endforeach
add_languages('c', native: false)
adapt_example = executable('adapt_keywords', 'adapt_keywords.c', dependencies: stretto_dep, link_language: 'cpp')
if has_program
  predict_example = executable('predict', 'predict.cpp', dependencies: stretto_recipes_dep)
  own_main_example = executable('own_main', 'own_main.cpp', dependencies: stretto_cli_dep)
  examples += executable('from_c', 'from_c.c', dependencies: stretto_recipes_dep, link_language: 'cpp')
endif
