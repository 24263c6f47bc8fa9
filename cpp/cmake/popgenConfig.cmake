# What `find_package(popgen)` gives: the target `popgen::popgen` and the functions of `popgenSpecs.cmake`.
include("${CMAKE_CURRENT_LIST_DIR}/popgenTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/popgenSpecs.cmake")
