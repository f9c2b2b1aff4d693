# The same suites and measurements are linked to the real libraries, and to the emulator.
checks_nccl = nccl.found() and mpi.found()
suites = static_library(
  'gpu-suites',
  files('attention_test.cpp', 'devices_test.cpp', 'fused_test.cpp', 'op_table_test.cpp', 'recipes_test.cpp', 'runs.cpp', 'training_test.cpp'),
  checks_nccl ? files('nccl_test.cpp') : [],
  dependencies: internal_dep,
  override_options: cold_code,
)

gpu_tests = executable(
  'stretto-gpu-tests',
  files('described_gpu_test.cpp', 'real.cpp'),
  link_whole: [suites, support],
  link_with: [op_table, recipes],
  dependencies: [internal_dep, cuda_headers],
  override_options: cold_code,
)
test('real', gpu_tests, suite: 'cuda', timeout: 600)
test('gpu-check', find_program('python3'), args: files('gpu_check_test.py'), env: {'PYTHONPATH': meson.project_source_root() / 'tools'}, suite: 'cuda')

# An emulated program links the emulator's objects whole, so the linker takes none of the library's
# CUDA objects. They compile one by one, since a planted fault replaces a single one.
apart = ['unity=off']

# Meson would hand a .cu file to nvcc, so g++ reaches each through a .cpp file of one line.
kernel_folder = meson.project_source_root() / 'kernels/cuda'
shims = {}
foreach name : cuda_kernel_names
  shims += {name: configure_file(input: 'kernel.cpp.in', output: 'kernel-' + name + '.cpp', configuration: {'NAME': name})}
endforeach

emulated_args = [
  '-include', meson.current_source_dir() / 'emulator/emulator.h',
  '-fno-strict-aliasing',
  '-fsanitize=thread',  # only for its calls at each load and store: see emulator/counting.h
  '-fsanitize=alignment,bounds', '-fsanitize-undefined-trap-on-error',
]
sources_by_part = shims + {'gemm': cuda_gemm_wrapper, 'wrappers': cuda_wrappers}
parts = {}
foreach name, source : sources_by_part
  parts += {name: static_library(
    'emulated-' + name,
    source,
    cpp_args: name in shims ? emulated_args : [],
    dependencies: [internal_dep, cuda_headers],
    override_options: apart + ['optimization=1'],
  )}
endforeach

cupti = cpp.find_library('cupti', dirs: toolkit_libraries, has_headers: 'cupti_activity.h', header_dependencies: cuda_headers, required: false)
emulator = static_library(
  'emulator',
  files('emulator/blocks.cpp', 'emulator/counting.cpp', 'emulator/cublas.cpp', 'emulator/cudnn.cpp', 'emulator/graphs.cpp'),
  files('emulator/memory.cpp', 'emulator/runtime.cpp', 'emulator/warp_instructions.cpp'),
  checks_nccl ? files('emulator/nccl.cpp') : [],
  cupti.found() ? files('emulator/cupti.cpp') : [],
  dependencies: [internal_dep, cuda_headers, mpi],
  override_options: apart + ['optimization=2'],
)
emulator_suite = static_library('emulator-suite', files('budget_test.cpp', 'emulated.cpp'), dependencies: internal_dep, override_options: cold_code)

# Each fault is one edit of one part, and the cases that must then fail.
variants = {
  'stretto-emulated-tests': {},
  'missing-barrier': {'part': 'tiled_attention', 'file': 'tiles.cuh', 'edit': '/every thread has finished reading the old tiles/d', 'ops': 'attend(*x, 2)'},
  'wrong-leading-dimension': {'part': 'gemm', 'file': 'gemm.cpp', 'edit': 's/rows == 1 ? columns : m.row_stride/columns/', 'ops': '1:10] @'},
  'missing-wait': {'part': 'flash_attention', 'file': 'flash_attention.cu', 'edit': 's/^    wait_for_copies/    if (step == steps) wait_for_copies/'},
  'swapped-fragment': {'part': 'flash_attention', 'file': 'warp_matrix.cuh', 'edit': 's/right.at.2., right.at.3./right.at[3], right.at[2]/'},
}
foreach name, fault : variants
  whole = [suites, emulator_suite, support, emulator]
  foreach part, objects : parts
    whole += part == fault.get('part', '') ? [] : objects
  endforeach
  planted = []
  if fault != {}
    planted = custom_target(
      name + '-source',
      input: kernel_folder / fault['file'],
      output: name + '.cpp',
      command: [files('plant-fault'), '@INPUT@', fault['edit'], kernel_folder / fault['part']],
      capture: true,
      depend_files: [kernel_folder / 'flash_attention.cu', kernel_folder / 'tiled_attention.cu'],
    )
  endif
  variant = executable(
    name,
    planted,
    cpp_args: fault.get('part', '') in shims ? emulated_args : [],
    link_whole: whole,
    link_with: [op_table, recipes],
    dependencies: [internal_dep, stretto_cli_dep, cuda_headers],
    override_options: apart + cold_code,
  )
  if fault == {}
    emulated_tests = variant
    foreach filter : ['--test-case=f32 and*', '--test-case=16-bit*', '--test-case=every recipe*', '--test-case-exclude=f32 and*,16-bit*,every recipe*']
      test('emulated ' + filter, variant, args: filter, suite: 'cuda', timeout: 1800)
    endforeach
    if checks_nccl
      foreach cases : ['under mpirun*', 'a lost rank*']
        on_two = ['--allow-run-as-root', '--oversubscribe', '-n', '2', variant, '--test-case=' + cases]
        test('emulated ' + cases, find_program('mpirun'), args: on_two, suite: 'cuda', timeout: 300)
      endforeach
    endif
  else
    cases = 'ops' in fault ? 'f32 and*' : 'flash attention*'
    test(name, variant, args: ['--abort-after=1', '--test-case=' + cases], env: {'STRETTO_OPS': fault.get('ops', '')}, should_fail: true, suite: 'cuda')
  endif
endforeach

# The other programs that tools/gpu-check runs. `ninja gpu-check` builds all that it packs, and
# `ninja gpu-check-rehearsal` their emulated twins.
if cupti.found()
  measurements = static_library(
    'gpu-measurements',
    files('measure/device.cpp', 'measure/gradients.cpp', 'measure/main.cpp', 'measure/speed.cpp', 'measure/trace.cpp'),
    dependencies: [internal_dep, cuda_headers],
    override_options: cold_code,
  )
  emulation = [emulator]
  foreach part, objects : parts
    emulation += objects
  endforeach
  with_cli = [internal_dep, stretto_cli_dep]
  alias_target('gpu-check', program, gpu_tests, executable('stretto-gpu-measure', link_whole: measurements, dependencies: [with_cli, cupti]))
  alias_target(
    'gpu-check-rehearsal',
    emulated_tests,
    executable('stretto-emulated', '../../cli/main.cpp', link_whole: emulation, dependencies: with_cli, override_options: cold_code),
    executable('stretto-emulated-measure', link_whole: [measurements, emulation], dependencies: with_cli),
  )
endif
