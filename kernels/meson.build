public_includes += include_directories('include')
kernel_sources = files(
  'array.cpp',
  'backend.cpp',
  'cpu/attention.cpp',
  'cpu/attention_reference.cpp',
  'cpu/average_pool.cpp',
  'cpu/batch_norm.cpp',
  'cpu/conv.cpp',
  'cpu/conv_depthwise.cpp',
  'cpu/conv_im2col.cpp',
  'cpu/conv_winograd.cpp',
  'cpu/dropout.cpp',
  'cpu/elementwise.cpp',
  'cpu/fma_peak.cpp',
  'cpu/gemm.cpp',
  'cpu/gemv.cpp',
  'cpu/indexing.cpp',
  'cpu/layer_norm.cpp',
  'cpu/max_pool.cpp',
  'cpu/micro_kernel.cpp',
  'cpu/optimizers.cpp',
  'cpu/packing.cpp',
  'cpu/quantized.cpp',
  'cpu/random.cpp',
  'cpu/recurrent.cpp',
  'cpu/reduce.cpp',
  'cpu/resample.cpp',
  'cpu/rotary.cpp',
  'cpu/softmax.cpp',
  'cpu/strided_view.cpp',
  'cpu_quota.cpp',
  'parallel.cpp',
  'processor.cpp',
  'thread_pool.cpp',
)
onednn_source = files(onednn.found() ? 'onednn/onednn.cpp' : 'onednn/absent.cpp')

if has_cuda
  subdir('cuda')
else
  cuda_sources = files('cuda/absent.cpp')
  cuda_headers = []
  cuda_libraries = []
endif

mpi = dependency('ompi-c', required: get_option('mpi'), include_type: 'system')
nccl = cpp.find_library(
  'nccl',
  dirs: has_cuda ? toolkit_libraries : [],
  required: get_option('nccl').require(has_cuda, error_message: 'NCCL needs -Dcuda=enabled'),
)
collectives_sources = files(
  mpi.found() ? 'collectives/mpi/mpi.cpp' : 'collectives/mpi/absent.cpp',
  nccl.found() ? 'collectives/nccl/nccl.cpp' : 'collectives/nccl/absent.cpp',
)
