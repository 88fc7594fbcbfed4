#include "library/operator.h"

#include "base/text.h"

#include <inttypes.h>

static bool has_device_code(const kl_host_function *function) {
    const kl_binding *binding = atomic_load(&function->binding);
    const kl_dso *dso = binding->address ? function->library->dso : binding->dso;
    while (dso && !kl_dso_has_device_code(dso))
        dso = dso->earlier;
    return dso != NULL;
}

bool kl_operator_is_for_gpu(const kl_host_function *function) {
    return !function->library->is_cpu &&
           (function->stream_index < function->signature.count || has_device_code(function));
}

/* A bool is left out, since true means success to some and failure to others. */
static bool is_status(const kl_slot *result) {
    return result->kind == KL_SLOT_INTEGER && result->dtype.code != KL_DTYPE_BOOL &&
           result->size <= sizeof(uint64_t);
}

/* Such a parameter takes an array, as int& does and const int& does not. */
static bool refers_to_numbers(const kl_param *param, const kl_slot *slot) {
    if (slot->kind != KL_SLOT_POINTER || !slot->dtype.bits || !param->type)
        return false;
    return strstr(param->type, "(&)") ||
           (kl_ends_with(param->type, "&") && !kl_ends_with(param->type, "const&"));
}

kl_error *kl_operator_check_function(const kl_host_function *function) {
    kl_error *err = kl_host_function_check_count(function, function->signature.count);
    if (err)
        return err;
    if (function->result.size && !is_status(&function->result_slot))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "cannot make an operator of %s: its result would be lost\n  expected: "
                            "void, or an integer or enum that is 0 for success\n  received: %s\n  "
                            "fix: wrap it in a function that writes the result to an array, or "
                            "that throws on failure",
                            function->title,
                            function->result.type ? function->result.type : "another type");
    for (size_t i = 0; i < function->signature.count; i++) {
        if (refers_to_numbers(&function->signature.params[i], &function->slots[i]) &&
            kl_operator_is_for_gpu(function))
            return kl_error_new(KL_ERROR_ARGUMENT,
                                "cannot make an operator of %s: host code would use the GPU's "
                                "memory through parameter %zu, which is a reference\n  fix: wrap "
                                "it in a function that takes a value, or a pointer for its kernels",
                                function->title, i + 1);
    }
    return NULL;
}

kl_error *kl_operator_check_place(const kl_host_function *function, bool on_gpu) {
    if (on_gpu == kl_operator_is_for_gpu(function))
        return NULL;
    const char *reason = "it takes a stream or its library has device code";
    const char *fix = "build the library with device=\"cpu\"";
    if (function->library->is_cpu) {
        reason = "its library is for the cpu device";
        fix = "build the library with device=\"cuda\"";
    } else if (on_gpu) {
        reason = "it takes no stream and its library has no device code";
        fix = "if it does work on a GPU, give it a cudaStream_t parameter";
    }
    return kl_error_new(KL_ERROR_ARGUMENT,
                        "cannot run %s: its arrays are on %s\n  expected: arrays on %s, since %s\n "
                        " fix: move the arrays, or %s",
                        function->title, on_gpu ? "a GPU" : "the host",
                        on_gpu ? "the host" : "a GPU", reason, fix);
}

kl_error *kl_operator_check_status(const kl_host_function *function, uint64_t status) {
    size_t spare = 8 * (sizeof status - function->result.size);
    if (!function->result.size || !(status << spare))
        return NULL;
    int64_t value = function->result_slot.min < 0 ? (int64_t)(status << spare) >> spare
                                                  : (int64_t)(status << spare >> spare);
    return kl_error_new(KL_ERROR_FUNCTION,
                        "%s failed with the status %" PRId64 "\n  expected: 0, from an operator "
                        "that returns %s\n  fix: if the result is no status, wrap the function in "
                        "one that returns void",
                        function->title, value,
                        function->result.type ? function->result.type : "an integer");
}
