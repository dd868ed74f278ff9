# cmake -S examples/c -B build/example -Dtilewise_DIR="$(python -m tilewise --cmakedir)"
# cmake --build build/example && build/example/sample_normals
cmake_minimum_required(VERSION 3.16)
project(sample_normals C)

find_package(tilewise 0.1 REQUIRED)
add_executable(sample_normals sample_normals.c)
target_link_libraries(sample_normals PRIVATE tilewise::tilewise)
add_executable(encoder_layer encoder_layer.c)
target_link_libraries(encoder_layer PRIVATE tilewise::tilewise)
