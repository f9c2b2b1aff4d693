foreach layer : layers + ['.', 'recipes', 'bindings/c', 'cli']
  install_subdir(meson.project_source_root() / layer / 'include/stretto', install_dir: get_option('includedir'))
endforeach
install_data('../../LICENSE', '../../docs/licences.md', install_dir: get_option('datadir') / 'doc/stretto')

# The archives are named by flag. Given the targets, Meson would ask users for the libraries whose
# headers alone we compile in.
pkgconfig = import('pkgconfig')
to_link = []
foreach needed : [threads, openmp, onednn, zlib, utf8proc, pcre2, curl, checksums, sndfile, nccl, mpi] + image_codecs + cuda_libraries
  to_link += needed.partial_dependency(link_args: true)
endforeach
pkgconfig.generate(
  name: 'stretto',
  description: 'Trains neural networks from C++20',
  libraries: ['-L${libdir}', '-lstretto', '-Wl,--gc-sections', to_link, '-lstdc++', '-lm'],
)
if has_program
  pkgconfig.generate(
    name: 'stretto-recipes',
    description: 'Stretto with recipes, load_run and the C API',
    libraries: ['-L${libdir}', '-lstretto-recipes', '-lstretto', yaml, '-lstdc++', '-lm'],
    requires: 'stretto',
  )
  pkgconfig.generate(
    name: 'stretto-cli',
    description: 'The stretto command line, for programs that add to it',
    libraries: ['-L${libdir}', '-lstretto-cli'],
    requires: 'stretto-recipes',
  )
endif

cmake_folder = get_option('libdir') / 'cmake/stretto'
install_data('stretto-config.cmake', install_dir: cmake_folder)
configure_file(
  input: 'stretto-config-version.cmake.in',
  output: 'stretto-config-version.cmake',
  configuration: {'VERSION': meson.project_version()},
  format: 'cmake@',
  install_dir: cmake_folder,
)
