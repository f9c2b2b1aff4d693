example_link_args = []
if get_option('static_examples')
  assert(not onednn.found(), 'oneDNN is a shared library, so static_examples needs -Donednn=disabled')
  example_link_args = ['-static']
endif

foreach name : ['callback', 'minimal', 'trainer']
  examples += executable(name, name + '.cpp', dependencies: stretto_dep, link_args: example_link_args)
endforeach
if has_program
  predict_example = executable('predict', 'predict.cpp', dependencies: stretto_recipes_dep, link_args: example_link_args)
endif
