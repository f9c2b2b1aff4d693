op_table = static_library(
  'op-table',
  files('kernels/composed_rows.cpp', 'kernels/op_cases.cpp', 'kernels/op_table.cpp', 'kernels/signal_rows.cpp'),
  dependencies: internal_dep,
  override_options: cold_code,
)

support = static_library(
  'test-support',
  files('kernels/op_checks.cpp', 'support/main.cpp', 'support/testing.cpp', 'support/text.cpp'),
  has_program ? files('algorithms/method_runs.cpp') : [],
  cpp_args: '-DSTRETTO_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  dependencies: internal_dep,
  override_options: cold_code,
)

# The op table, the micro-kernels and a short run alone, for emulated processors.
op_table_suite = static_library('op-table-suite', 'kernels/op_table_test.cpp', dependencies: internal_dep, override_options: cold_code)
multiplier_suite = static_library('multiplier-suite', 'kernels/multiplier_test.cpp', 'kernels/small_devices_test.cpp', dependencies: internal_dep, override_options: cold_code)
executable('op-table-tests', link_whole: [support, op_table_suite, multiplier_suite], link_with: [op_table, has_program ? recipes : []], dependencies: internal_dep)

# The other tests run the program and the examples.
if not (has_program and has_examples)
  subdir_done()
endif

on_ranks = executable(
  'on-ranks',
  'parallel/on_ranks.cpp',
  link_whole: support,
  link_with: [op_table, recipes],
  dependencies: internal_dep,
  override_options: cold_code,
)

parsers = static_library('parsers', 'fuzz/parsers.cpp', dependencies: internal_dep, override_options: cold_code)
fuzzer = static_library('fuzzer-entry', 'fuzz/fuzzer.cpp', dependencies: internal_dep, override_options: cold_code)
if get_option('fuzzers')
  executable('fuzzer', link_whole: fuzzer, link_with: [parsers, recipes], link_args: '-fsanitize=fuzzer', dependencies: internal_dep)
endif

# Eigen has no choice of instruction set at run time, so this runs only where it was built.
executable(
  'kernel-bench',
  'kernels/benchmark.cpp',
  cpp_args: cpp.get_supported_arguments('-march=native', '-ffp-contract=fast', '-Wno-maybe-uninitialized', '-Wno-uninitialized'),
  link_with: op_table,
  dependencies: [internal_dep, eigen, openmp],
  build_by_default: false,
)

suite = executable(
  'stretto-tests',
  files(
    'algorithms/adapting_test.cpp',
    'algorithms/arithmetic_test.cpp',
    'algorithms/composer_runs_test.cpp',
    'algorithms/distributions_test.cpp',
    'algorithms/estimates_test.cpp',
    'algorithms/every_method_test.cpp',
    'algorithms/freeze_blocks_test.cpp',
    'algorithms/peft_test.cpp',
    'algorithms/traps_test.cpp',
    'autograd/op_errors_test.cpp',
    'autograd/tape_test.cpp',
    'base/fields_test.cpp',
    'data/audio_test.cpp',
    'data/chat_test.cpp',
    'data/corpus_test.cpp',
    'data/files_test.cpp',
    'data/hub_test.cpp',
    'data/image_folders_test.cpp',
    'data/images_test.cpp',
    'data/loader_test.cpp',
    'data/mixed_table_test.cpp',
    'data/public_sets_test.cpp',
    'data/series_test.cpp',
    'data/table_test.cpp',
    'data/streaming_test.cpp',
    'data/table_columns_test.cpp',
    'data/tokenizer_test.cpp',
    'data/tokenizer_settings_test.cpp',
    'data/volumes_test.cpp',
    'fuzz/parsers_test.cpp',
    'kernels/compact_weights_test.cpp',
    'kernels/mixed_precision_test.cpp',
    'kernels/numerics_test.cpp',
    'kernels/properties_test.cpp',
    'kernels/threads_test.cpp',
    'nn/encoders_test.cpp',
    'nn/family_test.cpp',
    'nn/llama_test.cpp',
    'nn/module_test.cpp',
    'nn/ported_test.cpp',
    'nn/parity_test.cpp',
    'nn/quantization_test.cpp',
    'nn/recurrent_test.cpp',
    'nn/transformer_test.cpp',
    'nn/vision_test.cpp',
    'optim/optimizer_test.cpp',
    'optim/out_of_memory_test.cpp',
    'optim/reference_test.cpp',
    'optim/schedulers_test.cpp',
    'optim/sparse_test.cpp',
    'parallel/ranks_test.cpp',
    'tensor/allocator_test.cpp',
    'tensor/random_test.cpp',
    'tensor/safetensors_test.cpp',
    'tensor/tensor_test.cpp',
    'cli/base_model_test.cpp',
    'cli/c_api_test.cpp',
    'cli/catalogue_test.cpp',
    'cli/export_test.cpp',
    'cli/formats_test.cpp',
    'cli/generate_test.cpp',
    'cli/nothing_lost_test.cpp',
    'cli/own_table_test.cpp',
    'cli/pretrained_text_test.cpp',
    'cli/pretrained_vision_test.cpp',
    'cli/program_test.cpp',
    'cli/report_test.cpp',
    'cli/resume_test.cpp',
    'cli/signals_test.cpp',
    'cli/tabular_test.cpp',
    'cli/test_time_augmentation_test.cpp',
    'cli/text_test.cpp',
    'cli/vision_test.cpp',
    'cli/whole_jobs_test.cpp',
    'trainer/callbacks_test.cpp',
    'trainer/checkpoint_test.cpp',
    'trainer/extension_test.cpp',
    'trainer/guest_test.cpp',
    'trainer/judging_test.cpp',
    'trainer/memory_test.cpp',
    'trainer/metrics_test.cpp',
    'trainer/phases_test.cpp',
    'trainer/precision_test.cpp',
    'trainer/sanity_test.cpp',
    'trainer/step_test.cpp',
    'trainer/trainer_test.cpp',
  ),
  has_dlpack ? files('tensor/dlpack_test.cpp') : [],
  cpp_args: [
    '-DSTRETTO_PROGRAM="@0@"'.format(program.full_path()),
    '-DSTRETTO_PREDICT_EXAMPLE="@0@"'.format(predict_example.full_path()),
    '-DSTRETTO_ADAPT_EXAMPLE="@0@"'.format(adapt_example.full_path()),
    '-DSTRETTO_OWN_MAIN="@0@"'.format(own_main_example.full_path()),
    '-DSTRETTO_ON_RANKS="@0@"'.format(on_ranks.full_path()),
    '-DSTRETTO_HAS_MPI=@0@'.format(mpi.found().to_int()),
  ],
  link_whole: [support, op_table_suite, multiplier_suite],
  link_with: [op_table, parsers, recipes],
  dependencies: [internal_dep, yaml, zlib],
  override_options: cold_code,
)
test('suite', suite, depends: [program, adapt_example, predict_example, own_main_example, on_ranks], timeout: 1200)
foreach example : examples
  test(example.name(), example, suite: 'examples')
endforeach

executable(
  'export-inputs',
  'fixtures/export_inputs.cpp',
  link_with: op_table,
  dependencies: internal_dep,
  override_options: cold_code,
)

executable('onnx-cases', 'onnx/cases.cpp', dependencies: internal_dep, override_options: cold_code)

executable('render-chats', 'fixtures/render_chats.cpp', dependencies: internal_dep, build_by_default: false)

if has_cuda
  subdir('cuda')
endif
