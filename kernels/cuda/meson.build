# Only the .cu files need nvcc. The rest is plain C++ over the vendors' C interfaces.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc')
toolkit = fs.parent(fs.parent(nvcc.full_path()))
toolkit_libraries = [toolkit / 'lib64', toolkit / 'lib']
cuda_headers = declare_dependency(compile_args: ['-isystem', toolkit / 'include'])
cuda_libraries = [
  cpp.find_library('cudart_static', dirs: toolkit_libraries, static: true),
  cpp.find_library('cublasLt', dirs: toolkit_libraries),
  cpp.find_library('cudnn', dirs: toolkit_libraries),
  cpp.find_library('dl'),
  cpp.find_library('rt'),
]

cuda_kernel_names = [
  'activations',
  'batch_norm',
  'compact_weights',
  'decode_attention',
  'elementwise',
  'flash_attention',
  'indexing',
  'layer_norm',
  'optimizers',
  'own_conv',
  'own_gemm',
  'pool',
  'random',
  'recurrent',
  'reduce',
  'resample',
  'rotary',
  'softmax',
  'sort',
  'tiled_attention',
]
cuda_wrappers = files('conv.cpp', 'cudnn_graph.cpp', 'graph.cpp', 'runtime.cpp')
cuda_gemm_wrapper = files('gemm.cpp')

nvcc_command = [
  nvcc, '-std=c++20', '-O2', '-ccbin', cpp.cmd_array()[-1], '-Xcompiler=-fPIC,-ffunction-sections',
  '--extended-lambda', '--expt-relaxed-constexpr', '-Xptxas=--warn-on-spills',
  '--fmad=false',  # as -ffp-contract=off
  # One translation to PTX serves both architectures, and later ones at run time.
  '-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]',
  '-I' + meson.project_source_root(), '-I' + meson.project_source_root() / 'kernels/include',
  '-I' + meson.project_source_root() / 'base/include',
  get_option('werror') ? ['-Werror=all-warnings'] : [],
]
cuda_sources = [cuda_wrappers, cuda_gemm_wrapper]
foreach name : cuda_kernel_names
  cuda_sources += custom_target(
    input: name + '.cu',
    output: name + '.cu.o',
    depfile: name + '.cu.d',
    command: [nvcc_command, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach
