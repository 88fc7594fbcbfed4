/* Checks what a configuration wrote against the right values. Both are compared on the host. */
#include "cpu/run/device.h"
#include "module/flat.h"
#include "tune/snapshot.h"
#include "tune/tuning.h"

#include <float.h>
#include <math.h>

enum { MAX_DIMS = 64 };

/* Waits for the device. The copy borrows the tensor's shape and strides. */
static kl_error *fetch(kl_device *device, const kl_tensor *tensor, kl_answer *out) {
    kl_layout layout;
    kl_tensor_layout(tensor, &layout);
    *out = (kl_answer){*tensor, layout.count, .storage = kl_malloc(layout.size + 1)};
    if (!out->storage)
        return kl_error_no_memory();
    out->tensor.data = out->storage;
    out->tensor.byte_offset = layout.first - layout.start;
    if (tensor->device.type == KL_MEMORY_HOST)
        device = kl_cpu_device();
    else if (device->ordinal < 0 && tensor->device.type != KL_MEMORY_PINNED)
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "the reference's values are on a GPU, and the module "
                            "is on the cpu device\n  fix: move them to the host");
    return device->ops->copy(device, out->storage, (const void *)layout.start, layout.size);
}

static bool is_number(kl_dtype dtype) {
    uint16_t unused;
    bool is_wide = dtype.code == KL_DTYPE_COMPLEX ? dtype.bits == 64 || dtype.bits == 128
                   : dtype.code == KL_DTYPE_FLOAT ? dtype.bits == 32 || dtype.bits == 64
                                                  : false;
    bool is_whole = kl_dtype_is_integer_or_bool(dtype) && dtype.bits <= 64;
    return dtype.lanes == 1 && dtype.bits && dtype.bits % 8 == 0 &&
           (is_wide || is_whole || kl_dtype_narrow(dtype, 0, &unused));
}

static kl_error *check_answer(const kl_arg *arg, const char *name, const kl_tensor *answer) {
    kl_layout own, other;
    const kl_tensor *tensor = arg->kind == KL_ARG_TENSOR ? arg->as.tensor : NULL;
    bool are_valid = tensor && kl_tensor_layout(tensor, &own) && kl_tensor_layout(answer, &other);
    if (are_valid && is_number(tensor->dtype) && is_number(answer->dtype) &&
        own.count == other.count && tensor->ndim <= MAX_DIMS &&
        (tensor->ndim <= 1 || answer->ndim <= 1 ||
         (tensor->ndim == answer->ndim &&
          !memcmp(tensor->shape, answer->shape, (size_t)tensor->ndim * sizeof *tensor->shape))))
        return NULL;
    kl_buf text = {0};
    kl_buf_printf(&text, "the reference does not suit %s\n  expected: numbers for ", name);
    kl_arg_add_text(&text, arg);
    kl_buf_puts(&text, "\n  received: ");
    kl_arg received = kl_arg_tensor(answer);
    kl_arg_add_text(&text, &received);
    return kl_error_from_buf(KL_ERROR_ARGUMENT, &text);
}

void kl_answers_free(kl_answer *answers, size_t count) {
    for (size_t i = 0; answers && i < count; i++)
        kl_free(answers[i].storage);
    kl_free(answers);
}

static bool may_be_written(const kl_kernel *kernel, const kl_arg *args, size_t i) {
    return args[i].flags & KL_ARG_MAPPED ||
           (kernel->slots[i].kind == KL_SLOT_POINTER && kernel->slots[i].is_written);
}

static kl_error *ask(const kl_search *s, const kl_kernel *kernel, const kl_tensor **expected,
                     kl_answer *answers) {
    size_t count = 0, checked = 0;
    for (size_t i = 0; i < s->count; i++)
        count += may_be_written(kernel, s->args, i);
    if (!s->opts.reference(s->opts.context, expected, count))
        return kl_error_new(KL_ERROR_ARGUMENT, "the reference failed");
    for (size_t i = 0; i < s->count; i++) {
        const kl_tensor *answer = may_be_written(kernel, s->args, i) ? *expected++ : NULL;
        kl_argument_name name = kl_name_argument(&kernel->slots[i], i);
        kl_error *err = answer ? check_answer(&s->args[i], name.text, answer) : NULL;
        if (err || (answer && (err = fetch(s->device, answer, &answers[i]))))
            return err;
        answers[i].name = name;
        checked += answer != NULL;
    }
    return checked ? NULL
                   : kl_error_new(KL_ERROR_ARGUMENT, "the reference gives no values to check");
}

/* A long double holds any 64-bit integer on both kinds of machine. */
typedef struct number {
    long double real, imag;
} number;

static long double read_real(kl_dtype dtype, const char *at) {
    union {
        uint64_t bits;
        float single;
        double wide;
    } value = {0};
    memcpy(&value, at, dtype.bits / 8);
    int spare = 64 - dtype.bits;
    if (dtype.code == KL_DTYPE_INT)
        return (int64_t)(value.bits << spare) >> spare;
    if (dtype.code == KL_DTYPE_UINT || dtype.code == KL_DTYPE_BOOL)
        return value.bits;
    return dtype.bits == 64   ? value.wide
           : dtype.bits == 32 ? value.single
                              : kl_dtype_widen(dtype, (uint16_t)value.bits);
}

/* index counts in C order. */
static number read_element(const kl_tensor *tensor, size_t index) {
    int64_t offset = tensor->strides ? 0 : (int64_t)index;
    for (int32_t d = tensor->ndim; tensor->strides && d-- > 0; index /= (size_t)tensor->shape[d])
        offset += (int64_t)(index % (size_t)tensor->shape[d]) * tensor->strides[d];
    kl_dtype dtype = tensor->dtype, part = {KL_DTYPE_FLOAT, dtype.bits / 2, 1};
    const char *at = (const char *)tensor->data + tensor->byte_offset + offset * (dtype.bits / 8);
    if (dtype.code != KL_DTYPE_COMPLEX)
        return (number){read_real(dtype, at), 0};
    return (number){read_real(part, at), read_real(part, at + part.bits / 8)};
}

static bool is_same(long double a, long double b) {
    return a == b || (isnan(a) && isnan(b));
}

static double magnitude(long double real, long double imag) {
    return imag == 0 ? fabs((double)real) : hypot((double)real, (double)imag);
}

static void add_number(kl_buf *out, number value) {
    kl_buf_printf(out, value.imag == 0 ? "%.9Lg" : "%.9Lg%+.9Lgj", value.real, value.imag);
}

/* The lower quartile of the magnitudes that are finite and not zero, rounded down to a power of 2.
 * A mean or a maximum would let huge values, such as those of a mask, excuse any error. For the
 * same reason a run of equal magnitudes counts once. */
static double find_scale(const kl_answer *answer) {
    enum { LOWEST = DBL_MIN_EXP - DBL_MANT_DIG };
    size_t counts[DBL_MAX_EXP - LOWEST] = {0}, total = 0;
    double previous = 0;
    for (size_t i = 0; i < answer->count; i++) {
        number value = read_element(&answer->tensor, i);
        double size = magnitude(value.real, value.imag);
        if (size > 0 && isfinite(size) && size != previous) {
            previous = size;
            counts[ilogb(size) - LOWEST]++;
            total++;
        }
    }
    size_t seen = 0;
    for (int exponent = LOWEST; total; exponent++)
        if ((seen += counts[exponent - LOWEST]) * 4 >= total)
            return ldexp(1, exponent);
    return 0;
}

/* The reference may work in place, so the arguments are put back once it has answered. */
static kl_error *ask_and_put_back(const kl_search *s, const kl_kernel *kernel, kl_answer *answers) {
    const kl_tensor **expected = kl_calloc(s->count + 1, sizeof(kl_tensor *));
    kl_snapshot snapshot;
    kl_error *err = expected ? kl_snapshot_take_arguments(s->device, s->opts.stream, s->args,
                                                          s->count, &snapshot)
                             : kl_error_no_memory();
    if (!err)
        err = kl_snapshot_end(&snapshot, ask(s, kernel, expected, answers));
    kl_free(expected);
    return err;
}

kl_error *kl_answers_get(kl_search *s) {
    const kl_kernel *kernel = NULL;
    for (size_t i = 0; !kernel && i < s->tuning->count; i++) {
        const kl_trial *t = &s->tuning->trials[i];
        kernel = t->failure || !t->kernel ? NULL : kl_kernel_recall_flat(t->kernel, s->form);
        kernel = kernel && kernel->signature.count == s->count ? kernel : NULL;
    }
    if (s->answers || !s->opts.reference || !kernel)
        return NULL;
    kl_answer *answers = kl_calloc(s->count + 1, sizeof *answers);
    kl_error *err = answers ? ask_and_put_back(s, kernel, answers) : kl_error_no_memory();
    for (size_t i = 0; !err && i < s->count; i++)
        if (answers[i].storage)
            answers[i].scale = find_scale(&answers[i]);
    if (err)
        kl_answers_free(answers, s->count);
    else
        s->answers = answers;
    return err;
}

/* An element may be off by absolute + relative * |expected|. */
typedef struct tolerance {
    double absolute, relative;
} tolerance;

/* One step between the values of a floating type. A GPU may flush the subnormals of the wide ones.
 */
static tolerance rounding_of(kl_dtype dtype) {
    int bits = dtype.code == KL_DTYPE_COMPLEX ? dtype.bits / 2 : dtype.bits;
    return dtype.code == KL_DTYPE_FLOAT8_E4M3FN ? (tolerance){0x1p-9, 0x1p-3}
           : dtype.code == KL_DTYPE_FLOAT8_E5M2 ? (tolerance){0x1p-16, 0x1p-2}
           : dtype.code == KL_DTYPE_BFLOAT      ? (tolerance){FLT_MIN, 0x1p-7}
           : bits == 16                         ? (tolerance){0x1p-24, 0x1p-10}
           : bits == 32                         ? (tolerance){FLT_MIN, FLT_EPSILON}
                                                : (tolerance){DBL_MIN, DBL_EPSILON};
}

/* Integers must be equal, whatever the tolerance. */
static kl_error *compare(const kl_search *s, const kl_tensor *found, const kl_answer *answer) {
    bool is_scaled = s->opts.flags & KL_TUNE_SCALED;
    tolerance allowed = is_scaled ? rounding_of(found->dtype) : (tolerance){0};
    allowed.absolute +=
        s->opts.atol + (is_scaled && answer->scale ? s->opts.rtol * answer->scale : 0);
    allowed.relative += s->opts.rtol;
    bool is_exact = kl_dtype_is_integer_or_bool(found->dtype);
    for (size_t i = 0; i < answer->count; i++) {
        number a = read_element(found, i), b = read_element(&answer->tensor, i);
        double error = magnitude(a.real - b.real, a.imag - b.imag);
        if ((is_same(a.real, b.real) && is_same(a.imag, b.imag)) ||
            (!is_exact && isfinite(error) &&
             error <= allowed.absolute + allowed.relative * magnitude(b.real, b.imag)))
            continue;
        kl_buf text = {0};
        kl_buf_printf(&text, "its result is wrong: element %zu of %s is ", i, answer->name.text);
        add_number(&text, a);
        kl_buf_puts(&text, ", and the reference has ");
        add_number(&text, b);
        return kl_error_from_buf(KL_ERROR_ARGUMENT, &text);
    }
    return NULL;
}

kl_error *kl_answers_compare(const kl_search *s) {
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < s->count; i++) {
        kl_answer found = {0};
        if (s->answers[i].storage && !(err = fetch(s->device, s->args[i].as.tensor, &found)))
            err = compare(s, &found.tensor, &s->answers[i]);
        kl_free(found.storage);
    }
    return err;
}

kl_error *kl_answers_copy_arguments(const kl_search *s, kl_answer **out) {
    kl_error *err = (*out = kl_calloc(s->count + 1, sizeof **out)) ? NULL : kl_error_no_memory();
    for (size_t i = 0; !err && i < s->count; i++)
        if (s->answers[i].storage)
            err = fetch(s->device, s->args[i].as.tensor, &(*out)[i]);
    return err;
}

/* Rounding can leave an element as it was, so a small change, and a rare miss, are excused. */
static kl_error *compare_changes(const kl_tensor *before, const kl_tensor *found,
                                 const kl_answer *answer) {
    enum { STEPS = 16, ONE_MISS_IN = 10000 };
    tolerance step = rounding_of(found->dtype);
    size_t changed = 0, missed = 0;
    for (size_t i = 0; i < answer->count; i++) {
        number old = read_element(before, i), a = read_element(found, i);
        number b = read_element(&answer->tensor, i);
        if (!is_same(a.real, old.real) || !is_same(a.imag, old.imag))
            changed++;
        else
            missed += magnitude(a.real - b.real, a.imag - b.imag) >
                      STEPS * (step.absolute + step.relative * magnitude(b.real, b.imag));
    }
    return changed && missed > 1 + changed / ONE_MISS_IN
               ? kl_error_new(KL_ERROR_ARGUMENT,
                              "its result is wrong: it leaves %zu elements of %s as they "
                              "were, and the reference changes them",
                              missed, answer->name.text)
               : NULL;
}

kl_error *kl_answers_compare_changes(const kl_search *s, const kl_answer *before) {
    kl_answer *found = NULL;
    kl_error *err = kl_answers_copy_arguments(s, &found);
    for (size_t i = 0; !err && i < s->count; i++)
        if (found[i].storage)
            err = compare_changes(&before[i].tensor, &found[i].tensor, &s->answers[i]);
    kl_answers_free(found, s->count);
    return err;
}

bool kl_answers_are_blank(const kl_search *s) {
    for (size_t i = 0; i < s->count; i++)
        if (s->answers[i].scale)
            return false;
    return true;
}

/* Integers may be indices that the kernel follows. */
bool kl_answers_can_spoil(const kl_search *s) {
    for (size_t i = 0; i < s->count; i++) {
        kl_layout layout;
        if (!s->answers[i].storage || !kl_tensor_layout(s->args[i].as.tensor, &layout))
            continue;
        kl_dtype dtype = s->args[i].as.tensor->dtype;
        if (kl_dtype_is_integer_or_bool(dtype) || !layout.is_contiguous ||
            s->args[i].flags & KL_ARG_READ_ONLY)
            return false;
    }
    return true;
}

kl_error *kl_answers_spoil(const kl_search *s) {
    kl_error *err = NULL;
    for (size_t i = 0; !err && i < s->count; i++) {
        kl_layout layout;
        if (s->answers[i].storage && kl_tensor_layout(s->args[i].as.tensor, &layout))
            err =
                kl_memory_fill(s->device, s->opts.stream, (void *)layout.start, 0xff, layout.size);
    }
    return err;
}
