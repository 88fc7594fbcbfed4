#include "extension/build.h"

#include "library/build/glue.h"

kl_error *kl_extension_build(const kl_extension_opts *opts, kl_built_extension *out) {
    size_t failures = kl_alloc_failures();
    kl_error *err = kl_extension_recipe_fill(opts, &out->recipe);
    err = kl_error_if_alloc_failed(err, failures);
    if (!err)
        err = kl_build_run(&out->recipe, &out->built);
    if (!err)
        out->uses_python =
            kl_glue_uses_python(kl_reader_over(out->built.bytes.data, out->built.bytes.size));
    return kl_error_if_alloc_failed(err, failures);
}

void kl_built_extension_free(kl_built_extension *extension) {
    kl_recipe_free(&extension->recipe);
    kl_built_free(&extension->built);
    kl_free(extension->lacking);
}
