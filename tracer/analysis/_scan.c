/* The loops that touch every call of a trace. _scan.pyi describes each function. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "records.h"

#define NONE (-1)
/* Bounds that keep differences and sums of times from overflowing. */
#define LATEST ((int64_t)1 << 62)
#define LONGEST ((uint64_t)1 << 55)

typedef struct {
    int64_t *items;
    size_t count, room;
} Vector;

/* Adds `count` items, or returns NULL when memory runs out. */
static inline int64_t *extend(Vector *vector, size_t count)
{
    if (vector->count + count > vector->room) {
        size_t room = vector->count + count + vector->count / 2 + 2;
        int64_t *items = realloc(vector->items, room * sizeof(int64_t));
        if (items == NULL)
            return NULL;
        vector->items = items;
        vector->room = room;
    }
    vector->count += count;
    return vector->items + vector->count - count;
}

static PyObject *into_bytes(Vector *vector)
{
    PyObject *bytes = PyBytes_FromStringAndSize((char *)vector->items,
                                                vector->count * sizeof(int64_t));
    free(vector->items);
    return bytes;
}

static inline int is_blank(const tb_call *call)
{
    return call->type == TB_CALL_TYPE_UNUSED || call->type == TB_CALL_TYPE_VOID;
}

static inline int is_sound(const tb_call *call)
{
    return (uint8_t)(call->type - 1) < TB_CALL_TYPE_STEP &&
           call->status <= TB_CALL_STATUS_CUT &&
           call->start_ns + LATEST < 2 * (uint64_t)LATEST - LONGEST &&
           (call->status == TB_CALL_STATUS_IN_FLIGHT ||
            call->end_ns - call->start_ns < LONGEST);
}

static PyObject *records(PyObject *module, PyObject *args)
{
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "y*", &data))
        return NULL;
    Vector found = {0};
    Py_ssize_t at = 0;
    int whole = 1, failed = 0;
    while (at + 4 <= data.len) {
        uint32_t head;
        memcpy(&head, (char *)data.buf + at, 4);
        Py_ssize_t length = head >> 8;
        if ((head & 0xff) == 0 || !(whole = at + 4 + length <= data.len))
            break;
        int64_t *row = extend(&found, 3);
        if ((failed = row == NULL))
            break;
        row[0] = head & 0xff, row[1] = at + 4, row[2] = length;
        at += 4 + (length + 3) / 4 * 4;
    }
    PyBuffer_Release(&data);
    if (failed)
        return free(found.items), PyErr_NoMemory();
    return Py_BuildValue("Nni", into_bytes(&found), at, whole);
}

/* Calls that follow one another in one step. */
typedef struct {
    int64_t step, launches, first_label, first_ns, last_label, last_ns;
} Run;

static PyObject *survey(PyObject *module, PyObject *args)
{
    Py_buffer data;
    long long labels;
    if (!PyArg_ParseTuple(args, "y*L", &data, &labels))
        return NULL;
    const tb_call *calls = data.buf;
    Vector runs = {0}, steps = {0};
    Run run = {.step = NONE};
    long long spans = 0, damaged = 0, nameless = 0, first = LATEST, last = -LATEST;
    int failed = 0;
    Py_BEGIN_ALLOW_THREADS
    Py_ssize_t count = data.len / sizeof(tb_call);
    for (Py_ssize_t i = 0; i <= count; i++) {
        const tb_call *call = calls + i;
        if (i < count && !is_sound(call)) {
            damaged += !is_blank(call);
            continue;
        }
        if (i == count || (call->step != run.step && call->type != TB_CALL_TYPE_STEP)) {
            if (run.step != NONE) {
                int64_t *slot = extend(&runs, sizeof run / sizeof(int64_t));
                if ((failed = slot == NULL))
                    break;
                memcpy(slot, &run, sizeof run);
            }
            if (i == count)
                break;
            run = (Run){.step = call->step};
        }
        int64_t start = call->start_ns;
        int64_t end = call->status == TB_CALL_STATUS_IN_FLIGHT ? start : (int64_t)call->end_ns;
        first = start < first ? start : first;
        last = end > last ? end : last;
        if (call->type == TB_CALL_TYPE_STEP) {
            int64_t *slot = extend(&steps, 1);
            if ((failed = slot == NULL))
                break;
            *slot = i;
            continue;
        }
        int64_t label = call->config < labels ? call->config : 0;
        nameless += label == 0;
        if (call->type == TB_CALL_TYPE_SPAN) {
            spans++;
            continue;
        }
        if (run.launches++ == 0)
            run.first_label = label, run.first_ns = start;
        run.last_label = label, run.last_ns = start;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    if (failed)
        return free(runs.items), free(steps.items), PyErr_NoMemory();
    return Py_BuildValue("NNLLLLL", into_bytes(&runs), into_bytes(&steps), spans,
                         damaged, nameless, first, last);
}

/* A call that later ones may lie in. Ends never rise from a stack's bottom to its top,
 * so spans that overlap without nesting, as asyncio's do, cost no search. */
typedef struct {
    int64_t id, end, reach, row, module, in_backward;
} Open;
#define OPEN_SIZE (sizeof(Open) / sizeof(int64_t))

static inline Open *pop_ended(Vector *stack, int64_t time)
{
    for (; stack->count; stack->count -= OPEN_SIZE) {
        Open *top = (Open *)(stack->items + stack->count) - 1;
        if (top->end >= time)
            return top;
    }
    return NULL;
}

static inline Open *innermost(Vector *stack, int64_t start, int64_t end)
{
    Open *top = pop_ended(stack, start), *all = (Open *)stack->items;
    if (top == NULL || top->end >= end)
        return top;
    size_t low = 0, high = top - all;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (all[middle].end >= end)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? all + low - 1 : NULL;
}

/* A module is a Forward span, or a Backward span inside the one for the whole pass. */
enum { FORWARD = 1, BACKWARD };

enum { ID, LABEL, STEP, START, DURATION, SELF, STATUS, DEPTH, LAUNCH, SPAN, MODULE, RESULT, FIELDS };

typedef struct {
    Vector stacks[2]; /* launches, spans */
    Vector late;      /* pairs: the id of a call in an earlier block, and time to take off */
    int64_t *out[FIELDS], rows;
} Nesting;

static inline int take_off(Nesting *nesting, Open *parent, int64_t start, int64_t end)
{
    int64_t time = end - (start > parent->reach ? start : parent->reach);
    if (time <= 0)
        return 0;
    parent->reach = end;
    if (parent->row != NONE) {
        nesting->out[SELF][parent->row] -= time;
        return 0;
    }
    Vector *late = &nesting->late;
    if (late->count == 0 || late->items[late->count - 2] != parent->id) {
        int64_t *pair = extend(late, 2);
        if (pair == NULL)
            return -1;
        pair[0] = parent->id, pair[1] = 0;
    }
    late->items[late->count - 1] += time;
    return 0;
}

static int nest_calls(Nesting *nesting, const tb_call *calls, int64_t count, int64_t first,
                      int wanted, const uint8_t *phases, int64_t labels)
{
    int64_t *out[FIELDS], row = 0;
    memcpy(out, nesting->out, sizeof out);
    for (int64_t i = 0; i < count; i++) {
        tb_call call = calls[i];
        if (!is_sound(&call) || call.type == TB_CALL_TYPE_STEP)
            continue;
        int is_span = call.type == TB_CALL_TYPE_SPAN;
        int finished = call.status != TB_CALL_STATUS_IN_FLIGHT;
        int64_t start = call.start_ns, end = finished ? (int64_t)call.end_ns : start + 1;
        int64_t label = call.config < labels ? call.config : 0;
        Vector *own = nesting->stacks + is_span;
        Open *parent = pop_ended(own, end);
        Open *other = innermost(nesting->stacks + !is_span, start, end);
        Open *launch = is_span ? other : parent, *span = is_span ? parent : other;
        int64_t module = span ? span->module : 0;
        if (finished && out[SELF]) {
            Open *loser = NULL;
            if (wanted == TB_CALL_TYPE_LAUNCH)
                loser = is_span ? NULL : launch;
            else if (span && (launch == NULL || launch->id < span->id))
                loser = span;
            if (loser && take_off(nesting, loser, start, end) < 0)
                return -1;
        }
        Open entry = {first + i, finished ? end : parent ? parent->end : INT64_MAX, start, NONE};
        if (is_span) {
            int in_backward = span && span->in_backward, backward = phases[label] == BACKWARD;
            entry.module = phases[label] == FORWARD || (backward && in_backward) ? label : module;
            entry.in_backward = backward || in_backward;
        }
        if (call.type == wanted) {
            int64_t depth = own->count / OPEN_SIZE, duration = finished ? end - start : NONE;
#define PUT(field, value) if (out[field]) out[field][row] = (value)
            PUT(ID, first + i);
            PUT(LABEL, label);
            PUT(STEP, call.step == UINT32_MAX ? NONE : (int64_t)call.step);
            PUT(START, start);
            PUT(DURATION, duration);
            PUT(SELF, duration);
            PUT(STATUS, call.status);
            PUT(DEPTH, !is_span && call.depth > depth ? call.depth : depth);
            PUT(LAUNCH, launch ? launch->id : NONE);
            PUT(SPAN, span ? span->id : NONE);
            PUT(MODULE, module);
            PUT(RESULT, call.result);
            entry.row = row++;
        }
        Open *slot = (Open *)extend(own, OPEN_SIZE);
        if (slot == NULL)
            return -1;
        *slot = entry;
    }
    nesting->rows = row;
    return 0;
}

static PyObject *nest(PyObject *module, PyObject *args)
{
    Py_buffer data, phases, stacks[2], outputs[FIELDS] = {0};
    PyObject *fields, *result = NULL;
    long long first;
    int wanted, failed = 0;
    if (!PyArg_ParseTuple(args, "y*Liy*y*y*O!", &data, &first, &wanted, &phases,
                          stacks, stacks + 1, &PyTuple_Type, &fields))
        return NULL;
    Nesting nesting = {0};
    int64_t count = data.len / sizeof(tb_call);
    if (PyTuple_GET_SIZE(fields) != FIELDS || phases.len == 0)
        goto misfit;
    for (int i = 0; i < FIELDS; i++) {
        if (PyTuple_GET_ITEM(fields, i) == Py_None)
            continue;
        if (PyObject_GetBuffer(PyTuple_GET_ITEM(fields, i), outputs + i, PyBUF_WRITABLE) < 0)
            goto done;
        if (outputs[i].len < count * (int64_t)sizeof(int64_t))
            goto misfit;
        nesting.out[i] = outputs[i].buf;
    }
    for (int i = 0; i < 2 && !failed; i++) {
        size_t depth = stacks[i].len / sizeof(Open);
        Open *stack = depth ? (Open *)extend(nesting.stacks + i, depth * OPEN_SIZE) : NULL;
        failed = depth && stack == NULL;
        for (size_t k = 0; k < depth && !failed; k++) {
            memcpy(stack + k, (char *)stacks[i].buf + k * sizeof(Open), sizeof(Open));
            stack[k].row = NONE;
        }
    }
    Py_BEGIN_ALLOW_THREADS
    failed = failed || nest_calls(&nesting, data.buf, count, first, wanted, phases.buf,
                                  phases.len);
    Py_END_ALLOW_THREADS
    if (failed) {
        PyErr_NoMemory();
        goto done;
    }
    result = Py_BuildValue("LNNN", (long long)nesting.rows, into_bytes(nesting.stacks),
                           into_bytes(nesting.stacks + 1), into_bytes(&nesting.late));
    nesting = (Nesting){0};
    goto done;
misfit:
    PyErr_SetString(PyExc_ValueError, "the arrays do not fit the calls");
done:
    free(nesting.stacks[0].items), free(nesting.stacks[1].items), free(nesting.late.items);
    for (int i = 0; i < FIELDS; i++)
        PyBuffer_Release(outputs + i);
    PyBuffer_Release(&data), PyBuffer_Release(&phases);
    PyBuffer_Release(stacks), PyBuffer_Release(stacks + 1);
    return result;
}

static PyObject *covered(PyObject *module, PyObject *args)
{
    Py_buffer starts, durations;
    long long reach;
    if (!PyArg_ParseTuple(args, "y*y*L", &starts, &durations, &reach))
        return NULL;
    const int64_t *start = starts.buf, *duration = durations.buf;
    Py_ssize_t count = Py_MIN(starts.len, durations.len) / sizeof(int64_t);
    uint64_t total = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        int64_t end = start[i] + duration[i];
        if (duration[i] > 0 && end > reach) {
            total += end - (start[i] > reach ? start[i] : reach);
            reach = end;
        }
    }
    PyBuffer_Release(&starts), PyBuffer_Release(&durations);
    return Py_BuildValue("KL", (unsigned long long)total, reach);
}

/* Exact percentiles need every duration. Once a group is large, its short durations
 * are counted in a table instead of being listed, which keeps its memory flat. */
#define SHORT 16384

typedef struct {
    uint64_t calls, total, self, counted;
    uint64_t *counts;
    Vector listed;
} Group;
#define GROUP_SIZE (sizeof(Group) / sizeof(int64_t))

static void free_tally(PyObject *capsule)
{
    Vector *groups = PyCapsule_GetPointer(capsule, "tally");
    for (size_t i = 0; i < groups->count / GROUP_SIZE; i++) {
        Group *group = (Group *)groups->items + i;
        free(group->counts), free(group->listed.items);
    }
    free(groups->items), free(groups);
}

static PyObject *new_tally(PyObject *module, PyObject *unused)
{
    Vector *groups = calloc(1, sizeof(Vector));
    return groups ? PyCapsule_New(groups, "tally", free_tally) : PyErr_NoMemory();
}

static inline int add_duration(Group *group, int64_t duration)
{
    Vector *listed = &group->listed;
    if (group->counts == NULL && listed->count == SHORT) {
        if ((group->counts = calloc(SHORT, sizeof(uint64_t))) == NULL)
            return -1;
        listed->count = 0;
        for (size_t i = 0; i < SHORT; i++) {
            int64_t old = listed->items[i];
            if (old < SHORT)
                group->counts[old]++, group->counted++;
            else
                listed->items[listed->count++] = old;
        }
    }
    if (group->counts && duration < SHORT) {
        group->counts[duration]++, group->counted++;
        return 0;
    }
    int64_t *slot = extend(listed, 1);
    return slot ? (*slot = duration, 0) : -1;
}

static PyObject *tally(PyObject *module, PyObject *args)
{
    PyObject *capsule;
    Py_buffer keys, durations, selves;
    if (!PyArg_ParseTuple(args, "Oy*y*y*", &capsule, &keys, &durations, &selves))
        return NULL;
    Vector *groups = PyCapsule_GetPointer(capsule, "tally");
    const int64_t *key = keys.buf, *duration = durations.buf, *self = selves.buf;
    Py_ssize_t count = Py_MIN(keys.len, Py_MIN(durations.len, selves.len)) / sizeof(int64_t);
    int failed = groups == NULL;
    for (Py_ssize_t i = 0; i < count && !failed; i++) {
        if (key[i] < 0 || key[i] > UINT32_MAX)
            continue;
        if ((size_t)key[i] * GROUP_SIZE >= groups->count) {
            size_t more = (key[i] + 1) * GROUP_SIZE - groups->count;
            int64_t *added = extend(groups, more);
            if ((failed = added == NULL))
                break;
            memset(added, 0, more * sizeof(int64_t));
        }
        Group *group = (Group *)groups->items + key[i];
        group->calls++;
        if (duration[i] >= 0) {
            group->total += duration[i], group->self += self[i];
            failed = add_duration(group, duration[i]);
        }
    }
    PyBuffer_Release(&keys), PyBuffer_Release(&durations), PyBuffer_Release(&selves);
    if (failed)
        return groups ? PyErr_NoMemory() : NULL;
    Py_RETURN_NONE;
}

/* The item of a rank, found a few bits at a time: linear whatever the order. */
static int64_t select_rank(Vector *listed, uint64_t rank)
{
    int64_t *items = listed->items, bits = 0;
    size_t count = listed->count;
    for (size_t i = 0; i < count; i++)
        bits |= items[i] ^ items[0];
    while (bits) {
        int shift = Py_MAX(0, 56 - __builtin_clzll(bits));
        size_t sizes[256] = {0}, digit = 0, kept = 0;
        for (size_t i = 0; i < count; i++)
            sizes[items[i] >> shift & 255]++;
        while (rank >= sizes[digit])
            rank -= sizes[digit++];
        bits = 0;
        for (size_t i = 0; i < count; i++) {
            int64_t item = items[i];
            if ((size_t)(item >> shift & 255) == digit) {
                items[i] = items[kept], items[kept++] = item;
                bits |= item ^ items[0];
            }
        }
        count = kept;
    }
    return items[0];
}

static int64_t percentile(Group *group, int percent)
{
    uint64_t count = group->counted + group->listed.count;
    if (count == 0)
        return NONE;
    uint64_t rank = (count * percent + 99) / 100 - 1;
    if (rank >= group->counted)
        return select_rank(&group->listed, rank - group->counted);
    int64_t duration = 0;
    while (rank >= group->counts[duration])
        rank -= group->counts[duration++];
    return duration;
}

static PyObject *totals(PyObject *module, PyObject *capsule)
{
    Vector *groups = PyCapsule_GetPointer(capsule, "tally"), rows = {0};
    if (groups == NULL)
        return NULL;
    for (size_t i = 0; i < groups->count / GROUP_SIZE; i++) {
        Group *group = (Group *)groups->items + i;
        int64_t *row = extend(&rows, 6);
        if (row == NULL)
            return free(rows.items), PyErr_NoMemory();
        row[0] = group->calls, row[1] = group->counted + group->listed.count;
        row[2] = group->total, row[3] = group->self;
        row[4] = percentile(group, 50), row[5] = percentile(group, 99);
    }
    return into_bytes(&rows);
}

static PyMethodDef functions[] = {
    {"records", records, METH_VARARGS, NULL},
    {"survey", survey, METH_VARARGS, NULL},
    {"nest", nest, METH_VARARGS, NULL},
    {"covered", covered, METH_VARARGS, NULL},
    {"new_tally", new_tally, METH_NOARGS, NULL},
    {"tally", tally, METH_VARARGS, NULL},
    {"totals", totals, METH_O, NULL},
    {0},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "tracebind.analysis._scan", .m_methods = functions};

PyMODINIT_FUNC PyInit__scan(void)
{
    return PyModuleDef_Init(&definition);
}
