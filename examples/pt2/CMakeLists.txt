cmake_minimum_required(VERSION 3.21)
project(pt2_to_stablehlo LANGUAGES CXX)

find_package(popgen REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

add_executable(pt2_to_stablehlo main.cpp archive.cpp model.cpp stablehlo.cpp)
target_link_libraries(pt2_to_stablehlo PRIVATE popgen::popgen nlohmann_json::nlohmann_json PkgConfig::libzip)
popgen_add_target(pt2_to_stablehlo stablehlo)
