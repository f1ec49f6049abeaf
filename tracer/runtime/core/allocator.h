/* Memory events, and the allocator through which NumPy reports its own. */
#pragma once

#include "base.h"

extern PyMethodDef memory_methods[];

/* NumPy's allocator is chosen for each thread and task, so each must ask. */
void memory_follow_numpy(void);
