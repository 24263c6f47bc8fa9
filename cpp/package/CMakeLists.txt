# The C++ generated from a user's specs, as a library that the Python binding loads.
cmake_minimum_required(VERSION 3.21)
project(specs LANGUAGES CXX)

find_package(popgen REQUIRED)

add_library(specs MODULE entry.cpp)
popgen_add_specs(specs "${PROJECT_SOURCE_DIR}/generated")
target_link_libraries(specs PRIVATE popgen::popgen)
# Every such library has the same names, and several may be loaded at once.
set_target_properties(specs PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
install(TARGETS specs DESTINATION lib)
