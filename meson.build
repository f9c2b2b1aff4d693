project(
  'stretto',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.1',
  default_options: [
    'cpp_std=c++20',
    'buildtype=custom',
    'optimization=2',
    'debug=false',
    'warning_level=2',
    # Most of a small file's compile time goes on standard templates, which a unity build shares.
    'unity=on',
    'unity_size=16',
  ],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')
has_cuda = get_option('cuda').enabled()
installs = not meson.is_subproject()
fuzzing_args = get_option('fuzzers') ? ['-fsanitize=fuzzer-no-link'] : []

add_project_arguments(
  cpp.get_supported_arguments(
    '-ffp-contract=off',  # a value that is computed again must come out the same
    '-fno-math-errno',
    '-ffunction-sections',  # with --gc-sections, a program holds only what it uses
    '-fdata-sections',
    '-fopenmp-simd',
    '-Wno-missing-field-initializers',  # options are designated initialisers with defaults
    '-Wno-psabi',  # vectors never cross between functions built for different instruction sets
    '-Wno-unknown-pragmas',  # OpenMP is optional
  ),
  language: 'cpp',
)
if cpp.get_id() == 'clang'
  # libstdc++ 12's stable_sort calls a function that it has deprecated.
  add_project_arguments('-Wno-deprecated-declarations', language: 'cpp')
endif

# Only the headers of these are used, so nothing of theirs is linked.
header_libraries = []
foreach name : ['libhwy', 'fmt', 'nlohmann_json']
  header_libraries += dependency(name, include_type: 'system').partial_dependency(includes: true)
endforeach
eigen = dependency('eigen3', include_type: 'system').partial_dependency(compile_args: true, includes: true)
cpp.has_header('xxhash.h', required: true)
has_protozero = cpp.has_header('protozero/pbf_writer.hpp', required: get_option('tensorboard'))
has_dlpack = cpp.has_header('dlpack/dlpack.h', required: get_option('dlpack'))

openmp = dependency('openmp', required: get_option('openmp'))
utf8proc = dependency('libutf8proc', required: get_option('tokenizers'))
pcre2 = dependency('libpcre2-32', version: '>=10.40', required: get_option('tokenizers'))
curl = dependency('libcurl', required: get_option('downloads'))
sndfile = dependency('sndfile', version: '>=1.1', required: get_option('audio'), include_type: 'system')
zlib = dependency('zlib', required: get_option('zlib'))
checksums = curl.found() ? dependency('libmd', required: get_option('downloads')) : curl
image_codecs = []
foreach name : ['libjpeg', 'libpng']
  image_codecs += dependency(name, required: get_option('images'), include_type: 'system')
endforeach
webp = dependency('libwebpdemux', required: get_option('webp'), include_type: 'system')
image_codecs += [webp, webp.found() ? dependency('libwebp', include_type: 'system') : webp]
onednn = cpp.find_library(
  'dnnl',
  has_headers: 'dnnl.hpp',
  required: get_option('onednn').require(openmp.found(), error_message: 'oneDNN needs OpenMP'),
)

configure_file(
  output: 'build_config.h',
  configuration: {
    'STRETTO_HAS_AVX512': get_option('avx512').to_int(),
    'STRETTO_HAS_CURL': checksums.found().to_int(),
    'STRETTO_HAS_DLPACK': has_dlpack.to_int(),
    'STRETTO_HAS_IMAGES': (image_codecs[0].found() and image_codecs[1].found()).to_int(),
    'STRETTO_HAS_PCRE2': pcre2.found().to_int(),
    'STRETTO_HAS_PROTOZERO': has_protozero.to_int(),
    'STRETTO_HAS_UTF8PROC': utf8proc.found().to_int(),
    'STRETTO_HAS_WEBP': webp.found().to_int(),
    'STRETTO_HAS_ZLIB': zlib.found().to_int(),
    'STRETTO_VERSION': '"@0@"'.format(meson.project_version()),
  },
)

# Each layer adds its sources and its public headers, which users see as <stretto/LAYER/...>.
sources = {}
public_includes = [include_directories('include', 'recipes/include', 'bindings/c/include', 'cli/include')]
layers = ['base', 'kernels', 'tensor', 'autograd', 'nn', 'optim', 'data', 'trainer', 'algorithms']
foreach layer : layers
  subdir(layer)
endforeach
subdir('bindings/c')

# Threads would need a browser's page to be isolated, so WebAssembly does without.
threads = host_machine.system() == 'emscripten' ? dependency('', required: false) : dependency('threads')
linked_libraries = [threads, openmp, onednn, zlib, utf8proc, pcre2, checksums, image_codecs, sndfile, cuda_libraries, nccl]
linked_libraries += [mpi.partial_dependency(link_args: true), curl.partial_dependency(link_args: true)]
private_includes = include_directories('.')
# Meson ignores a subproject's default for this.
unity = meson.is_subproject() ? ['unity=on', 'unity_size=16'] : []
# Highway includes each SIMD file again for each instruction set, so kernels compile one by one.
# Unoptimised SIMD code is too slow even to debug with.
kernel_options = ['unity=off'] + (get_option('optimization') == '0' ? ['optimization=1'] : [])
parts = [
  static_library(
    'stretto-kernels',
    kernel_sources,
    cpp_pch: 'kernels/cpu/precompiled.h',
    include_directories: [public_includes, private_includes],
    dependencies: [header_libraries, openmp],
    override_options: kernel_options,
  ),
]
# These compile apart, so that switching their libraries off rebuilds little, and so that the CUDA
# emulator can replace objects at link time.
foreach name, part : {
  'onednn': [onednn_source, openmp],
  'cuda': [cuda_sources, cuda_headers],
  'collectives': [collectives_sources, [cuda_headers, mpi]],
  'downloads': [download_source, curl],
  'sound-file': [sound_file_source, declare_dependency(dependencies: sndfile, compile_args: '-DSTRETTO_HAS_SNDFILE=@0@'.format(sndfile.found().to_int()))],
  'keywords': [clip_sources + c_model_sources, []],
  'low-rank': [low_rank_source, eigen],
}
  parts += static_library(
    'stretto-' + name,
    part[0],
    include_directories: [public_includes, private_includes],
    dependencies: [header_libraries, part[1]],
    override_options: ['unity=off'],
  )
endforeach
hot_objects = []
foreach layer, layer_sources : sources
  parts += static_library(
    'stretto-' + layer,
    layer_sources,
    cpp_args: fuzzing_args,
    include_directories: [public_includes, private_includes],
    dependencies: [header_libraries, layer == 'data' ? [zlib, utf8proc, pcre2, image_codecs] : []],
    override_options: unity,
  )
  if layer in ['tensor', 'autograd']
    hot_objects += parts[-1].extract_all_objects(recursive: false)
  endif
endforeach
library = static_library('stretto', link_whole: parts, dependencies: linked_libraries, install: installs)
stretto_dep = declare_dependency(
  link_with: library,
  include_directories: public_includes,
  link_args: cpp.get_supported_link_arguments('-Wl,--gc-sections'),
)
meson.override_dependency('stretto', stretto_dep)

# For our own programs and tests, which may use what isn't public.
internal_dep = declare_dependency(
  include_directories: private_includes,
  dependencies: [stretto_dep, header_libraries],
)
# Code that no training step runs isn't worth the optimiser's time.
cold_code = ['optimization=0'] + unity

program_option = get_option('program')
yaml = dependency('yaml-cpp', required: program_option, include_type: 'system')
cli11 = dependency('CLI11', required: program_option, include_type: 'system')
has_program = yaml.found() and cli11.found()
if has_program
  subdir('recipes')
  subdir('cli')
  subdir('tools')
endif
if installs
  subdir('tools/packaging')
endif
examples = []
has_examples = get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
if has_examples
  subdir('examples')
endif
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())
if cpp.has_header('doctest/doctest.h', required: tests_option)
  subdir('tests')
endif
