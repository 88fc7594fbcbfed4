/* Reads an operation's parameters.
 *
 *     list  = [param {"," param}]
 *     param = ["const"] type ["*"] name
 *     type  = a placeholder, which starts with a capital | a C++ number type | a dtype */
#include "ops/op.h"

#include "base/text.h"
#include "symbol/canonical.h"

#include <limits.h>

unsigned kl_dtype_set(kl_dtype dtype) {
    bool is_word = dtype.bits == 16 || dtype.bits == 32 || dtype.bits == 64;
    switch (dtype.lanes == 1 ? dtype.code : KL_DTYPE_RECORD) {
    case KL_DTYPE_BOOL:
        return dtype.bits == 8 ? KL_TAKES_BOOL : 0;
    case KL_DTYPE_INT:
    case KL_DTYPE_UINT:
        return dtype.bits == 8 || is_word ? KL_TAKES_INTEGER : 0;
    case KL_DTYPE_FLOAT8_E4M3FN:
    case KL_DTYPE_FLOAT8_E5M2:
        return dtype.bits == 8 ? KL_TAKES_FLOAT8 : 0;
    case KL_DTYPE_FLOAT:
        return is_word ? KL_TAKES_REAL : 0;
    case KL_DTYPE_BFLOAT:
        return dtype.bits == 16 ? KL_TAKES_REAL : 0;
    case KL_DTYPE_COMPLEX:
        return dtype.bits == 64 || dtype.bits == 128 ? KL_TAKES_COMPLEX : 0;
    default:
        return 0;
    }
}

kl_dtype kl_dtype_computed(kl_dtype dtype) {
    bool is_narrow = kl_dtype_set(dtype) & (KL_TAKES_FLOAT8 | KL_TAKES_REAL) && dtype.bits < 32;
    return is_narrow ? (kl_dtype){KL_DTYPE_FLOAT, 32, 1} : dtype;
}

static bool is_placeholder(const char *type) {
    return *type >= 'A' && *type <= 'Z' && !type[kl_word_length(type)];
}

/* A word that C++ and NumPy both have, such as float, means what it does in C++. */
bool kl_op_find_dtype(const char *type, kl_dtype *out) {
    static const struct {
        const char *type, *dtype;
    } types[] = {
        {"float", "float32"},
        {"double", "float64"},
        {"complex<float>", "complex64"},
        {"complex<double>", "complex128"},
        {"char", CHAR_MIN < 0 ? "int8" : "uint8"},
        {"signed char", "int8"},
        {"short", "int16"},
        {"int", "int32"},
        {"long", "int64"},
        {"long long", "int64"},
        {"unsigned char", "uint8"},
        {"unsigned short", "uint16"},
        {"unsigned int", "uint32"},
        {"uint", "uint32"},
        {"unsigned long", "uint64"},
        {"unsigned long long", "uint64"},
    };
    if (kl_dtype_parse(type, out) || kl_dtype_of_cuda_type(type, out))
        return kl_dtype_set(*out) != 0;
    for (size_t i = 0; i < KL_COUNT(types); i++)
        if (kl_canonical_compare(type, types[i].type) != KL_UNLIKE)
            return kl_dtype_parse(types[i].dtype, out);
    return !is_placeholder(type) && kl_dtype_parse_spelling(type, out);
}

static kl_error *refuse(const char *text, const char *problem) {
    return kl_error_new(KL_ERROR_ARGUMENT, "the parameter '%s' %s", text, problem);
}

static const char *before_spaces(const char *start, const char *end) {
    while (end > start && kl_is_space(end[-1]))
        end--;
    return end;
}

/* A reduction's output needs no name. */
static kl_error *split(kl_op *op, const char *text, bool needs_name, kl_op_param *param,
                       const char **type) {
    const char *start = text, *end = text + strlen(text), *name = end;
    param->is_const = kl_starts_with(start, "const") && kl_is_space(start[5]);
    if (param->is_const)
        start += 5 + strspn(start + 5, " \t\r\n");
    while (name > start && kl_is_word(name[-1]))
        name--;
    kl_dtype dtype;
    bool is_code = name == start + 1 && strchr("<>=|", *start); /* as in "<f4" */
    if (name == start || name == end || is_code || kl_is_digit(*name) ||
        kl_op_find_dtype(start, &dtype)) {
        if (needs_name)
            return refuse(text, "needs a type and a name, as in 'T x' or 'float *w'");
        name = end;
    }
    param->name = *name ? kl_arena_strdup(&op->arena, name) : "out";
    end = before_spaces(start, name);
    if (end > start && end[-1] == '*') {
        param->role = KL_ROLE_POINTER;
        end = before_spaces(start, end - 1);
    }
    *type = kl_arena_copy(&op->arena, start, (size_t)(end - start));
    return op->arena.failed ? kl_error_no_memory() : NULL;
}

static kl_error *check_names(kl_op *op, const char *text, bool is_in_code, kl_op_param *param) {
    if (is_in_code && kl_equal(param->name, "i"))
        return refuse(text, "takes the name of the index, i\n  fix: rename it");
    for (size_t k = op->param_count + 1; k-- > 0;) {
        const kl_op_param *other = &op->params[k];
        if (is_in_code && other != param && kl_equal(other->name, param->name))
            return refuse(text,
                          "has the name of an earlier one\n  fix: rename it; to work in place, "
                          "pass one array as an input and as out");
        if (param->placeholder && other->placeholder &&
            kl_equal(other->placeholder, param->placeholder))
            param->leader = k;
    }
    return NULL;
}

static kl_error *add_param(kl_op *op, const char *text, bool is_output) {
    if (op->param_count == KL_MAX_PARAMS)
        return kl_error_new(KL_ERROR_ARGUMENT, "an operation has at most %d parameters",
                            KL_MAX_PARAMS);
    kl_op_param *param = &op->params[op->param_count];
    *param =
        (kl_op_param){.leader = op->param_count, .takes = KL_TAKES_ANY, .is_written = is_output};
    bool is_in_code = !is_output || op->kind != &kl_reduction_kind;
    const char *type = "";
    kl_error *err = split(op, text, is_in_code, param, &type);
    if (err)
        return err;
    if (is_output && param->is_const)
        return refuse(text, "is an output, so it cannot be const");
    if (kl_starts_with(type, "raw "))
        return refuse(text, "has an unknown type\n  fix: write CuPy's 'raw T w' as 'T *w'");
    if (*type == '>' && !kl_op_find_dtype(type, &param->dtype))
        return refuse(text, "is big-endian\n  fix: drop the '>', and convert the array to this "
                            "machine's byte order");
    if (is_placeholder(type))
        param->placeholder = type;
    else if (!kl_op_find_dtype(type, &param->dtype))
        return refuse(text, "has an unknown type\n  expected: a placeholder that starts with a "
                            "capital, such as T; a dtype, such as float32; or a C++ number type, "
                            "such as unsigned int or complex<float>");
    if (!(err = check_names(op, text, is_in_code, param)))
        op->param_count++;
    return err;
}

/* With no outputs, an elementwise operation writes through its pointers that are not const. */
static kl_error *write_through_inputs(kl_op *op) {
    bool any = false;
    for (size_t k = 0; op->kind == &kl_elementwise_kind && k < op->param_count; k++) {
        kl_op_param *param = &op->params[k];
        param->is_written = param->role == KL_ROLE_POINTER && !param->is_const;
        any |= param->is_written;
    }
    return any ? NULL
               : kl_error_new(KL_ERROR_ARGUMENT, "an operation needs an output, such as 'T z'%s",
                              op->kind == &kl_elementwise_kind
                                  ? ", or an input that it writes, such as 'T *z'"
                                  : "");
}

/* No type has a comma, and the '<' of "<f4" is no bracket, so every comma ends a parameter. */
kl_error *kl_op_add_params(kl_op *op, const char *list, bool are_outputs) {
    if (!kl_trimmed_length(list, strlen(list)))
        return are_outputs ? write_through_inputs(op) : NULL;
    for (;; list++) {
        while (kl_is_space(*list))
            list++;
        size_t length = strcspn(list, ",");
        const char *text = kl_arena_copy(&op->arena, list, kl_trimmed_length(list, length));
        kl_error *err = op->arena.failed ? kl_error_no_memory() : add_param(op, text, are_outputs);
        list += length;
        if (err || !*list)
            return err;
    }
}
