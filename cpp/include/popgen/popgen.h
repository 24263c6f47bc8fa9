// Everything that a user of the library needs.
#pragma once

#include "popgen/arguments.h"
#include "popgen/lowering.h"
#include "popgen/op.h"
#include "popgen/printer.h"
#include "popgen/rewriting.h"
#include "popgen/runtime.h"
