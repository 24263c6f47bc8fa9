# A script that writes `specs.cpp` in FOLDER, which includes every source generated there.
file(GLOB_RECURSE sources RELATIVE "${FOLDER}" "${FOLDER}/cpp/*.cpp")
list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"\n")
file(WRITE "${FOLDER}/specs.cpp" ${sources})
