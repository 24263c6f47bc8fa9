# Functions that compile specs into a target.

# popgen_add_specs(<target> <folder>) compiles a folder of generated C++.
function(popgen_add_specs target folder)
  get_filename_component(folder "${folder}" ABSOLUTE)
  target_include_directories(${target} PRIVATE "${folder}/include")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  # Only a program that rewrites graphs needs the targets, and their tables.
  file(GLOB_RECURSE rewriting "${folder}/targets/*/*.cpp")
  list(REMOVE_ITEM sources ${rewriting} "${folder}/_target.cpp")
  target_sources(${target} PRIVATE ${sources})
  # A fused multiply-add rounds once where Python rounds twice.
  target_compile_options(${target} PRIVATE -ffp-contract=off)
  target_precompile_headers(${target} PRIVATE <popgen/lowering.h> <popgen/runtime.h>)
endfunction()

# popgen_generate(<target> SPECS <file or folder>... [TARGET <folder>]) generates C++ while building, and compiles it.
function(popgen_generate target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" TARGET SPECS)
  if(given_UNPARSED_ARGUMENTS OR NOT (given_SPECS OR given_TARGET))
    message(FATAL_ERROR "usage: popgen_generate(<target> SPECS <file or folder>... [TARGET <folder>])")
  endif()
  if(NOT POPGEN_EXECUTABLE)
    find_program(POPGEN_EXECUTABLE popgen REQUIRED)
  endif()
  set(out "${CMAKE_CURRENT_BINARY_DIR}/${target}_specs")
  set(options --out "${out}" --lang cpp --depfile "${out}/specs.d")
  if(given_TARGET)
    list(APPEND options --target "${given_TARGET}")
  endif()
  # CMake's Makefiles keep a removed file among the dependencies until it configures again, which this listing forces.
  set(listing "")
  foreach(path IN LISTS given_SPECS given_TARGET)
    cmake_path(ABSOLUTE_PATH path)
    if(IS_DIRECTORY "${path}")
      file(GLOB_RECURSE files CONFIGURE_DEPENDS "${path}/*.py" "${path}/*.yaml" "${path}/*.yml" "${path}/*.jinja")
      string(APPEND listing "${files}\n")
    endif()
  endforeach()
  file(CONFIGURE OUTPUT "${out}.txt" CONTENT "@listing@" @ONLY)
  # Which files the specs give is known only after generating, so one file of a fixed name includes them all.
  add_custom_command(
    OUTPUT "${out}/specs.d" "${out}/specs.cpp"
    COMMAND ${POPGEN_EXECUTABLE} generate ${given_SPECS} ${options}
    COMMAND "${CMAKE_COMMAND}" -E touch "${out}/specs.d"
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${out}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/popgenGather.cmake"
    DEPENDS "${out}.txt"
    DEPFILE "${out}/specs.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Generating C++ from the specs of ${target}"
    VERBATIM)
  target_sources(${target} PRIVATE "${out}/specs.cpp")
  target_include_directories(${target} PRIVATE "${out}/cpp/include")
  set_source_files_properties("${out}/specs.cpp" PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
endfunction()
