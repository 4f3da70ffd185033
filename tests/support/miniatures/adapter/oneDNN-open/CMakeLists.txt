cmake_minimum_required(VERSION 2.8.12)
project(dnnl CXX)
configure_file(include/oneapi/dnnl/dnnl_config.h.in include/oneapi/dnnl/dnnl_config.h)
include_directories(include ${PROJECT_BINARY_DIR}/include)

add_library(dnnl SHARED src/matmul.cpp)
set_target_properties(dnnl PROPERTIES VERSION 3.4 SOVERSION 3 LIBRARY_OUTPUT_DIRECTORY src)
target_link_libraries(dnnl PRIVATE ${ACL}/build/libarm_compute.so ${ACL}/build/libarm_compute_graph.so)
include(cmake/KDNN.cmake OPTIONAL)

add_executable(benchdnn tests/benchdnn/benchdnn.cpp)
set_target_properties(benchdnn PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/benchdnn)
target_link_libraries(benchdnn dnnl)
file(COPY tests/benchdnn/inputs DESTINATION tests/benchdnn)
