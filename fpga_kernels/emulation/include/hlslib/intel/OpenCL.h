// DaCe's headers include this name.
#pragma once

#include <ocl.h>
