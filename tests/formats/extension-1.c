/* A PyTorch extension in format 1, with that format's layouts and numbers written out.
 *
 *     shift(x, *, by=2) returns (x.add(x, alpha=by), x.size(0), "cpu" or "cuda") */
#include <stddef.h>
#include <stdint.h>

#ifndef FORMAT
#define FORMAT 1
#endif

enum { ABSENT, INT = 3, TEXT = 11, LIST = 14, TUPLE, OBJECT, TENSOR };
enum { SIZES = 3, PLACE = 7 };
enum { OK, RAISED, MISMATCH };

typedef struct ref {
    void *object;
    int32_t count, is_on_host;
} ref;

typedef struct value {
    int kind;
    const char *keyword;
    union {
        int64_t integer;
        ref *ref;
        struct {
            const void *items;
            size_t count;
        } array;
    };
} value;

typedef struct function {
    const char *name, *signature, *doc;
    const value *params;
    size_t param_count, positional_count;
    int32_t takes_host_tensors;
    int (*run)(void *data, ref *const *args, int convert, ref **result);
    void (*destroy)(void *data);
    void *data;
} function;

static const struct {
    uint32_t format, flags;
    void *launches, *device_code;
} extension = {FORMAT, 0, NULL, NULL};

static const struct table {
    int (*call)(const void *extension, const char *name, const value *, size_t, ref **);
    int (*read)(const ref *, int convert, value *);
    int (*item)(const ref *, size_t, ref **);
    void (*release)(ref *);
    int (*describe)(const void *extension, const ref *, int field, void *);
    int (*define)(const void *extension, const function *, const ref *earlier, ref **);
    void *(*create_module)(const char *name, const ref *fill);
    void (*change_locks)(int taken, int dropped, int64_t before[2]);
    void (*restore_locks)(const int64_t before[2]);
} * table;

static int shift(void *data, ref *const *args, int convert, ref **result) {
    (void)data;
    value tensor = {.kind = TENSOR}, by = {.kind = INT, .keyword = "alpha"};
    if (!table->read(args[0], convert, &tensor) || !table->read(args[1], convert, &by))
        return MISMATCH;
    const int64_t *sizes = NULL;
    int32_t place[2] = {0};
    int64_t locks[2];
    ref *items[3] = {0};
    value x = {.kind = OBJECT, .ref = args[0]};
    table->change_locks(2, 1, locks);
    int status = table->call(&extension, ".add", (value[]){x, x, by}, 3, &items[0]);
    table->restore_locks(locks);
    if (status || !table->describe(&extension, args[0], SIZES, &sizes) ||
        !table->describe(&extension, args[0], PLACE, place))
        return *result = items[0], RAISED;
    value word = {.kind = TEXT, .array = {place[0] ? "cuda" : "cpu", place[0] ? 4 : 3}};
    table->call(&extension, NULL, &(value){.kind = INT, .integer = *sizes}, 1, &items[1]);
    table->call(&extension, NULL, &word, 1, &items[2]);
    status = table->call(&extension, NULL, &(value){.kind = TUPLE, .array = {items, 3}}, 1, result);
    for (int i = 0; i < 3; i++)
        table->release(items[i]);
    return status;
}

static void keep(void *data) {
    (void)data;
}

static int fill(void *data, ref *const *args, int convert, ref **result) {
    (void)data, (void)convert;
    const value params[] = {{.keyword = "x"}, {.kind = INT, .keyword = "by", .integer = 2}};
    ref *made = NULL;
    table->define(&extension,
                  &(function){"shift", "(x, by)", "", params, 2, 1, 0, shift, keep, NULL}, NULL,
                  &made);
    const value both[] = {{.kind = OBJECT, .ref = args[0]}, {.kind = OBJECT, .ref = made}};
    return table->call(&extension, "@add_function", both, 2, result);
}

void *PyCapsule_Import(const char *name, int unused);
void *PyInit_old(void);

void *PyInit_old(void) {
    union {
        void *address;
        const struct table *(*connect)(const void *extension);
    } capsule = {PyCapsule_Import("kernlink._core._torch_connector", 0)};
    if (!capsule.address || !(table = capsule.connect(&extension)))
        return NULL;
    ref *filler = NULL;
    const value module = {.kind = ABSENT};
    table->define(&extension, &(function){"fill", "", "", &module, 1, 1, 0, fill, keep, NULL}, NULL,
                  &filler);
    return table->create_module("old", filler);
}
