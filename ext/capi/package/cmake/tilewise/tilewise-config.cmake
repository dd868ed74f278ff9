# Defines tilewise::tilewise, and tilewise::blas for SGEMM and DGEMM.
if(NOT TARGET tilewise::tilewise)
  get_filename_component(_tilewise_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(tilewise::tilewise SHARED IMPORTED)
  set_target_properties(tilewise::tilewise PROPERTIES
    IMPORTED_LOCATION "${_tilewise_root}/lib/libtilewise.so"
    IMPORTED_SONAME "libtilewise.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${_tilewise_root}/include")
  add_library(tilewise::blas SHARED IMPORTED)
  set_target_properties(tilewise::blas PROPERTIES
    IMPORTED_LOCATION "${_tilewise_root}/lib/libtilewise_blas.so")
  unset(_tilewise_root)
endif()
