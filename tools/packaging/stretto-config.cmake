# Defines stretto::stretto and, if they were built, stretto::recipes and stretto::cli,
# from the pkg-config files.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

set(_stretto_search_path "$ENV{PKG_CONFIG_PATH}")
set(ENV{PKG_CONFIG_PATH} "${CMAKE_CURRENT_LIST_DIR}/../../pkgconfig:${_stretto_search_path}")
pkg_check_modules(_stretto_stretto REQUIRED QUIET stretto)
pkg_check_modules(_stretto_recipes QUIET stretto-recipes)
pkg_check_modules(_stretto_cli QUIET stretto-cli)
set(ENV{PKG_CONFIG_PATH} "${_stretto_search_path}")

foreach(_stretto_part stretto recipes cli)
  if(_stretto_${_stretto_part}_FOUND AND NOT TARGET stretto::${_stretto_part})
    add_library(stretto::${_stretto_part} INTERFACE IMPORTED)
    set_target_properties(stretto::${_stretto_part} PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "${_stretto_${_stretto_part}_INCLUDE_DIRS}"
      INTERFACE_LINK_LIBRARIES "${_stretto_${_stretto_part}_LDFLAGS}")
  endif()
endforeach()
set_property(TARGET stretto::stretto PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_20)
