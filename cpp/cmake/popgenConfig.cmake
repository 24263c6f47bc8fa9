# What `find_package(popgen)` gives: the target `popgen::popgen` and the function `popgen_add_specs`.
include("${CMAKE_CURRENT_LIST_DIR}/popgenTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/popgenSpecs.cmake")
