cmake_minimum_required(VERSION 3.21)
project(lower_calls LANGUAGES CXX)

find_package(popgen REQUIRED)

add_executable(lower_calls lower_calls.cpp)
target_link_libraries(lower_calls PRIVATE popgen::popgen)
