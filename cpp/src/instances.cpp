// Compiles the instances that `instances.h` names.
#define POPGEN_INSTANCE template
#include "popgen/instances.h"
