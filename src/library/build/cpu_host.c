#include "library/build/cpu_host.h"

#include "base/text.h"
#include "cpu/compile/headers.h"
#include "cpu/compile/rewrite.h"

/* The device pass has warned of the whole source already. */
static bool wants_warnings(const kl_recipe *recipe) {
    for (const char *const *flag = kl_strings_argv(&recipe->host_options); *flag; flag++)
        if (kl_starts_with(*flag, "-W") && !kl_starts_with_any(*flag, "-Wno- -Wl,"))
            return true;
    return false;
}

void kl_cpu_host_add_flags(const kl_recipe *recipe, const char *include_dir, bool is_for_reading,
                           kl_strings *command) {
    const char *standard = recipe->cxx_standard ? recipe->cxx_standard : "";
    kl_strings_add(command, kl_ends_with(standard, "++20") ? "-std=c++2a" : "-std=c++17");
    kl_strings_split(
        command,
        "-D__KL_HOST -D__KL_HAS_HOST_PASS -D__KL_LIKE_NVCC -D__KL_LINKED -Wno-attributes "
        "-Wno-narrowing -Wno-register",
        ' ');
    if (is_for_reading)
        kl_strings_add(command, "-D__KL_READ");
    if (!wants_warnings(recipe))
        kl_strings_add(command, "-w");
    if (!include_dir)
        return;
    kl_strings_add(command, "-include");
    kl_strings_addf(command, "%s/kl_runtime.h", include_dir);
}

kl_error *kl_cpu_host_add_headers(const char *include_dir, const char *text, const char *log,
                                  bool *added) {
    kl_tokens t = {0};
    kl_tokens_read(text, strlen(text), include_dir, &t);
    kl_error *err = kl_host_headers_update(include_dir, &t, log, added);
    kl_tokens_free(&t);
    return err;
}

void kl_cpu_host_rewrite(char *preprocessed, const char *include_dir, const kl_task *task,
                         kl_buf *out) {
    kl_tokens t = {0};
    bool has_others = task->tools->recipe->cuda_count > 1;
    kl_rewrite_options options = {.has_host_pass = true,
                                  .is_host_pass = true,
                                  .is_linked = has_others,
                                  .has_private_variables = has_others && !task->is_relocatable};
    kl_declarations_read(preprocessed, include_dir, &t);
    if (!t.arena.failed) {
        kl_host_rewrite(&t, &options);
        kl_tokens_write(&t, out);
    }
    out->failed |= t.arena.failed;
    kl_tokens_free(&t);
}
