// The one symbol that a library of a user's specs exports.
#include <popgen/lowering.h>

extern "C" [[gnu::visibility("default")]] void popgen_lowerings(popgen::List<popgen::Lowerings>* files) {
  *files = popgen::custom_lowerings();
}
