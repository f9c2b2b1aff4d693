# The same suites are linked to the real libraries, for tools/gpu-check, and to the emulator.
checks_nccl = nccl.found() and mpi.found()
suites = static_library(
  'gpu-suites',
  files('devices_test.cpp', 'op_table_test.cpp', 'runs.cpp', 'training_test.cpp'),
  checks_nccl ? files('nccl_test.cpp') : [],
  dependencies: internal_dep,
  override_options: cold_code,
)

gpu_tests = executable(
  'stretto-gpu-tests',
  'real.cpp',
  link_whole: [suites, support],
  link_with: [op_table, recipes],
  dependencies: [internal_dep, cuda_headers],
  override_options: cold_code,
)
test('real', gpu_tests, suite: 'cuda', timeout: 600)

# Meson would hand a .cu file to nvcc, so g++ reaches each through a .cpp file of one line.
kernel_folder = meson.project_source_root() / 'kernels/cuda'
shims = {}
foreach name : cuda_kernel_names
  shims += {name: configure_file(input: 'kernel.cpp.in', output: 'kernel-' + name + '.cpp', configuration: {'NAME': name})}
endforeach

emulated_args = [
  '-include', meson.current_source_dir() / 'emulator/emulator.h',
  '-fno-strict-aliasing',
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
    override_options: ['optimization=1'],
  )}
endforeach

emulator = static_library(
  'emulator',
  files('emulated.cpp', 'emulator/blocks.cpp', 'emulator/cublas.cpp', 'emulator/cudnn.cpp', 'emulator/memory.cpp', 'emulator/runtime.cpp'),
  checks_nccl ? files('emulator/nccl.cpp') : [],
  dependencies: [internal_dep, cuda_headers, mpi],
)

# Each fault is one edit of one part, and the cases that must then fail.
variants = {
  'stretto-emulated-tests': {},
  'missing-barrier': {'part': 'own_attention', 'file': 'tiles.cuh', 'edit': '/all have finished with the old tiles/d', 'ops': 'attend(*x, 2)'},
  'wrong-leading-dimension': {'part': 'gemm', 'file': 'gemm.cpp', 'edit': 's/rows == 1 ? columns : m.row_stride/columns/', 'ops': '1:10] @'},
}
foreach name, fault : variants
  whole = [suites, support, emulator]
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
      depend_files: kernel_folder / 'own_attention.cu',
    )
  endif
  # These come before the library, so the linker takes none of its CUDA objects.
  variant = executable(
    name,
    planted,
    cpp_args: emulated_args,
    link_whole: whole,
    link_with: [op_table, recipes],
    dependencies: [internal_dep, cuda_headers],
    override_options: cold_code,
  )
  if fault == {}
    foreach filter : ['--test-case=f32 and*', '--test-case=16-bit*', '--test-case-exclude=f32 and*,16-bit*']
      test('emulated ' + filter, variant, args: filter, suite: 'cuda', timeout: 900)
    endforeach
    if checks_nccl
      on_two = ['--allow-run-as-root', '--oversubscribe', '-n', '2', variant, '--test-case=under mpirun*']
      test('emulated ranks', find_program('mpirun'), args: on_two, suite: 'cuda', timeout: 300)
    endif
  else
    test(name, variant, args: '--test-case=f32 and*', env: {'STRETTO_OPS': fault['ops']}, should_fail: true, suite: 'cuda')
  endif
endforeach
