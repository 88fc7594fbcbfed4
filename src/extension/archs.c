/* TORCH_CUDA_ARCH_LIST has items such as 8.6, 9.0a, 9.0+PTX or Ampere, between spaces or
 * semicolons. */
#include "extension/build.h"

#include "base/text.h"

#define SEPARATORS "; \t"
#define DIGITS "0123456789"

static const char *const families[][2] = {
    {"Kepler", "3.5+PTX"},
    {"Kepler+Tesla", "3.7"},
    {"Maxwell", "5.0 5.2+PTX"},
    {"Maxwell+Tegra", "5.3"},
    {"Pascal", "6.0 6.1+PTX"},
    {"Volta", "7.0+PTX"},
    {"Volta+Tegra", "7.2"},
    {"Turing", "7.5+PTX"},
    {"Ampere", "8.0 8.6+PTX"},
    {"Ampere+Tegra", "8.7"},
    {"Ada", "8.9+PTX"},
    {"Hopper", "9.0+PTX"},
    {"Blackwell", "10.0 10.3 12.0 12.1+PTX"},
    {"Blackwell+Tegra", "11.0"},
};

static void add_code(const char *number, const char *kind, kl_strings *out) {
    char *option = kl_format("-gencode=arch=compute_%s,code=%s_%s", number, kind, number);
    if (option)
        kl_strings_add_once(out, option);
    kl_free(option);
}

static kl_error *add_item(const char *item, kl_strings *out) {
    for (size_t i = 0; i < KL_COUNT(families); i++)
        if (kl_equal(item, families[i][0]))
            return kl_extension_add_archs(families[i][1], out);
    int major = (int)strspn(item, DIGITS);
    bool has_minor = major && item[major] == '.' && kl_is_digit(item[major + 1]);
    int minor = !has_minor ? 0 : item[major + 2] == 'a' || item[major + 2] == 'f' ? 2 : 1;
    const char *rest = has_minor ? item + major + 1 + minor : item;
    if (!has_minor || (*rest && !kl_equal(rest, "+PTX")))
        return kl_error_new(KL_ERROR_ARGUMENT,
                            "TORCH_CUDA_ARCH_LIST has '%s'; expected items such as 8.6, 9.0+PTX or "
                            "Ampere, between semicolons",
                            item);
    char *number = kl_format("%.*s%.*s", major, item, minor, item + major + 1);
    if (number)
        add_code(number, "sm", out);
    if (number && *rest)
        add_code(number, "compute", out);
    kl_free(number);
    return NULL;
}

kl_error *kl_extension_add_archs(const char *list, kl_strings *out) {
    kl_error *err = NULL;
    for (; !err && *(list += strspn(list, SEPARATORS)); list += strcspn(list, SEPARATORS)) {
        char *item = kl_strndup(list, strcspn(list, SEPARATORS));
        err = item ? add_item(item, out) : kl_error_no_memory();
        kl_free(item);
    }
    return err;
}
