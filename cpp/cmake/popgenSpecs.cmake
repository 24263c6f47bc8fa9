# popgen_add_specs(<target> <folder>) compiles a folder of generated C++ into a target.
function(popgen_add_specs target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  target_sources(${target} PRIVATE ${sources})
  # A fused multiply-add rounds once where Python rounds twice.
  target_compile_options(${target} PRIVATE -ffp-contract=off)
  target_precompile_headers(${target} PRIVATE <popgen/lowering.h> <popgen/runtime.h>)
endfunction()
