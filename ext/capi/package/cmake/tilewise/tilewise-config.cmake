# Defines tilewise::tilewise, and tilewise::blas for SGEMM and DGEMM.
function(_tilewise_import target name)
  get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${root}/include")
  if(WIN32)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION "${root}/lib/${name}.dll"
      IMPORTED_IMPLIB "${root}/lib/${name}.lib")
  elseif(APPLE)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION "${root}/lib/lib${name}.dylib"
      IMPORTED_SONAME "@rpath/lib${name}.dylib")
  else()
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${root}/lib/lib${name}.so")
  endif()
endfunction()

if(NOT TARGET tilewise::tilewise)
  _tilewise_import(tilewise::tilewise tilewise)
  _tilewise_import(tilewise::blas tilewise_blas)
  if(NOT WIN32 AND NOT APPLE)
    set_target_properties(tilewise::tilewise PROPERTIES IMPORTED_SONAME "libtilewise.so.1")
  endif()
endif()
