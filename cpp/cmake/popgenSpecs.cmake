# Functions that compile specs into a target.

# popgen_add_specs(<target> <folder>) compiles a folder of generated C++.
function(popgen_add_specs target folder)
  get_filename_component(folder "${folder}" ABSOLUTE)
  target_include_directories(${target} PRIVATE "${folder}/include")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  # popgen's own targets are compiled only into a program that asks for them.
  file(GLOB marks "${folder}/targets/*/extends.txt")
  if(marks)
    file(GLOB_RECURSE shipped "${folder}/targets/*.cpp")
    list(REMOVE_ITEM sources ${shipped})
  endif()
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

# popgen_add_target(<target> <name>) compiles one of popgen's targets, with those that it extends.
function(popgen_add_target target name)
  get_target_property(folder popgen::popgen POPGEN_TARGETS)
  if(NOT folder)
    get_filename_component(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../share/popgen/targets" ABSOLUTE)
  endif()
  if(NOT EXISTS "${folder}/${name}/extends.txt")
    message(FATAL_ERROR "popgen has no target `${name}`; see ${folder}")
  endif()
  popgen_add_specs(${target} "${folder}/${name}")
  file(STRINGS "${folder}/${name}/extends.txt" parent REGEX "^[^#]")
  if(parent)
    popgen_add_target(${target} ${parent})
  endif()
endfunction()
