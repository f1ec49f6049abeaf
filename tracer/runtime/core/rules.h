/* How the objects of each type are recorded. Python decides, once; see describe.py. */
#pragma once

#include "base.h"

/* The same numbers as `Reading` in descriptions.py. */
typedef enum {
    READ_OPAQUE, READ_DESCRIBED, READ_BUILTIN, READ_SYMBOLIC,
    READ_NUMPY_ARRAY, READ_NUMPY_SCALAR, READ_TORCH, READ_PADDLE, READ_IF_DTYPE,
} Reading;

typedef struct {
    Reading reading;
    PyObject *describe; /* object -> its encoded bytes; None if it is symbolic */
    PyObject *kind_of;  /* tensor -> the id of its kind; 0 if it must be described */
    void *detail;       /* what the tensor reader needs from its library */
    PyObject *name;     /* the type's; valid only until Python code runs */
} TypeRule;

/* The rule's functions last for ever. False means interrupted. */
bool rule_of_type(PyTypeObject *type, TypeRule *rule);

void rules_forget(void);

/* Runs none of the type's code. */
PyObject *type_name(PyTypeObject *type);
