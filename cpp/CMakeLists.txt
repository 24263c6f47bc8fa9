# The C++ IR with the generated lowerings, as the package `popgen`, and optionally its Python binding.
cmake_minimum_required(VERSION 3.21)
project(popgen VERSION 0.1.0 LANGUAGES CXX)

set(POPGEN_GENERATED "${PROJECT_SOURCE_DIR}/../generated/cpp" CACHE PATH "The output of `popgen generate`")
option(POPGEN_PYTHON "Build the Python binding, which needs nanobind" OFF)
option(POPGEN_WERROR "Make warnings errors" OFF)
option(POPGEN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(POPGEN_TESTS "Build the test programs" OFF)

include(CMakePackageConfigHelpers)
include(cmake/popgenSpecs.cmake)

file(GLOB core CONFIGURE_DEPENDS src/*.cpp)
add_library(popgen ${core})
add_library(popgen::popgen ALIAS popgen)
popgen_add_specs(popgen "${POPGEN_GENERATED}")
target_compile_features(popgen PUBLIC cxx_std_20)
target_include_directories(popgen PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<BUILD_INTERFACE:${POPGEN_GENERATED}/include>"
  "$<INSTALL_INTERFACE:include>")
set_target_properties(popgen PROPERTIES POSITION_INDEPENDENT_CODE ON POPGEN_TARGETS "${POPGEN_GENERATED}/targets")

# It defines what the precompiled header only declares.
set_source_files_properties(src/instances.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

set(warnings -Wall -Wextra $<$<BOOL:${POPGEN_WERROR}>:-Werror>)
target_compile_options(popgen PRIVATE ${warnings} $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
if(POPGEN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(popgen PUBLIC ${sanitizers})
  target_link_options(popgen PUBLIC ${sanitizers})
endif()

if(POPGEN_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(popgen_native NB_SUPPRESS_WARNINGS NOMINSIZE python/handles.cpp python/module.cpp)
  target_link_libraries(popgen_native PRIVATE popgen)
  target_compile_options(popgen_native PRIVATE ${warnings})
  # These files are where the time of a call goes. Without NDEBUG, nanobind checks the GIL at each change of a count.
  # GCC 12 crashes on a header that was precompiled at another level of optimisation.
  set_source_files_properties(
    python/handles.cpp python/module.cpp src/boxed.cpp src/builder.cpp src/instances.cpp
    src/lowering.cpp src/runtime.cpp src/size_table.cpp "${POPGEN_GENERATED}/prelude.cpp"
    PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2;-DNDEBUG>")
  set_target_properties(popgen_native PROPERTIES INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
  install(TARGETS popgen_native DESTINATION lib)
endif()

if(POPGEN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

install(TARGETS popgen EXPORT popgenTargets DESTINATION lib)
install(DIRECTORY include/ "${POPGEN_GENERATED}/include/" DESTINATION include)
install(DIRECTORY "${POPGEN_GENERATED}/targets" DESTINATION share/popgen OPTIONAL)
install(EXPORT popgenTargets NAMESPACE popgen:: DESTINATION lib/cmake/popgen)
write_basic_package_version_file(popgenConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY cmake/ DESTINATION lib/cmake/popgen)
install(FILES "${PROJECT_BINARY_DIR}/popgenConfigVersion.cmake" DESTINATION lib/cmake/popgen)
