/* The readers of an extension's flags and of its build's log. */
#include "base/text.h"
#include "check.h"
#include "extension/build.h"
#include "extension/diagnostics.h"
#include "library/build/glue.h"

static kl_arena arena;
static uint64_t seed = 18;

static size_t below(size_t limit) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(seed >> 33) % limit;
}

#define PICK(array) (array)[below(KL_COUNT(array))]

static const char *text_of(kl_excerpt excerpt) {
    return kl_arena_printf(&arena, "%.*s", excerpt.length, excerpt.text);
}

/* The messages are those of g++ 12, clang++ 14 and nvcc 13.0. */
static const struct {
    kl_diagnostic_kind kind;
    const char *scope, *name, *message;
} samples[] = {
    {KL_DIAGNOSTIC_UNKNOWN, "at::Tensor", "sizee",
     "'class at::Tensor' has no member named 'sizee'; did you mean 'size'?"},
    {KL_DIAGNOSTIC_UNKNOWN, "at::Tensor", "f",
     "'using V = class at::Tensor' {aka 'class at::Tensor'} has no member named 'f'"},
    {KL_DIAGNOSTIC_UNKNOWN, "c10::List", "vec",
     "'const struct c10::List<long int>' has no member named 'vec'"},
    {KL_DIAGNOSTIC_UNKNOWN, "at::cuda", "Foo", "'Foo' is not a member of 'at::cuda'"},
    {KL_DIAGNOSTIC_UNKNOWN, "at::Tensor", "f",
     "'f' is not a member of 'V' {aka 'at::Tensor'}; did you mean 't'?"},
    {KL_DIAGNOSTIC_UNKNOWN, "at", "Generator",
     "'Generator' in namespace 'at' does not name a type"},
    {KL_DIAGNOSTIC_UNKNOWN, "torch", "nn", "'torch::nn' has not been declared"},
    {KL_DIAGNOSTIC_UNKNOWN, "at", "bar", "'bar' has not been declared in 'at'"},
    {KL_DIAGNOSTIC_UNKNOWN, "", "TORCH_X", "'TORCH_X' was not declared in this scope"},
    {KL_DIAGNOSTIC_UNKNOWN, "", "Scalar", "'Scalar' does not name a type"},
    {KL_DIAGNOSTIC_UNKNOWN, "at::Tensor", "sizee", "no member named 'sizee' in 'at::Tensor'"},
    {KL_DIAGNOSTIC_UNKNOWN, "pybind11", "class_",
     "no member named 'class_' in namespace 'pybind11'"},
    {KL_DIAGNOSTIC_UNKNOWN, "", "g", "use of undeclared identifier 'g'"},
    {KL_DIAGNOSTIC_UNKNOWN, "at::Tensor", "sizee", "class \"at::Tensor\" has no member \"sizee\""},
    {KL_DIAGNOSTIC_UNKNOWN, "torch", "Module",
     "namespace \"torch\" has no member class \"Module\""},
    {KL_DIAGNOSTIC_UNKNOWN, "", "g", "identifier \"g\" is undefined"},
    {KL_DIAGNOSTIC_HEADER, "", "c10/x.h", "c10/x.h: No such file or directory"},
    {KL_DIAGNOSTIC_HEADER, "", "c10/x.h", "'c10/x.h' file not found"},
    {KL_DIAGNOSTIC_LACKED, "", "a, for b", "static assertion failed: kernlink lacks a, for b"},
    {KL_DIAGNOSTIC_LACKED, "", "a, for b",
     "static assertion failed with \"kernlink lacks a, for b\""},
    {KL_DIAGNOSTIC_UNDEFINED, "at::Tensor", "data",
     "undefined reference to `float* at::Tensor::data<float, int>() const'"},
    {KL_DIAGNOSTIC_UNDEFINED, "", "f", "undefined reference to `f(at::Tensor)'"},
    {KL_DIAGNOSTIC_UNDEFINED, "c10", "Error", "undefined symbol: vtable for c10::Error"},
    {KL_DIAGNOSTIC_ERROR, "", "",
     "request for member 'x' in 'py', which is of non-class type 'float'"},
    {KL_DIAGNOSTIC_ERROR, "", "", "expected a \";\""},
};

static void add_noise(kl_buf *log) {
    static const char *const lines[] = {"a.cu: In function 'void f()':\n",
                                        "    3 | puts(\"x: error: 'a' was not declared\");\n",
                                        "In file included from a.cu:1:\n", "\n",
                                        "2 errors detected in the compilation of \"a.cu\".\n"};
    for (size_t count = below(3); count; count--)
        kl_buf_puts(log, PICK(lines));
}

/* Any message, at any place, in any compiler's form and among any other lines, is read back. */
static void test_a_written_log_is_read_back(void) {
    static const char *const files[] = {"cuda_sources[2]", "/a b/k (1).cu", "/x:3/y.h", "C: d.cpp"};
    static const char *const forms[] = {
        "%s:%zu:7: error: %s\n",         "%s:%zu: error: %s\n",
        "%s:%zu:1: fatal error: %s\n",   "%s(%zu): error: %s\n",
        "%s(%zu): error #20011-D: %s\n", "%s(%zu): catastrophic error: %s\n"};
    for (int round = 0; round < 3000; round++) {
        kl_buf log = {0};
        size_t sample = below(KL_COUNT(samples)), line = 1 + below(100000);
        const char *file = PICK(files);
        add_noise(&log);
        kl_buf_printf(&log, PICK(forms), file, line, samples[sample].message);
        add_noise(&log);
        kl_buf_puts(&log, "b.h:9:2: note: 'a' was not declared: error: here\n");
        const char *at = log.data;
        kl_diagnostic d;
        CHECK(kl_diagnostic_next(&at, &d) && d.kind == samples[sample].kind);
        CHECK_TEXT(text_of(d.scope), samples[sample].scope);
        CHECK_TEXT(text_of(d.name), samples[sample].name);
        CHECK(d.kind == KL_DIAGNOSTIC_UNDEFINED ||
              (d.line == line && kl_equal(text_of(d.file), file)));
        CHECK(kl_diagnostic_next(&at, &d) && d.kind == KL_DIAGNOSTIC_NOTE && d.line == 9);
        CHECK(!kl_diagnostic_next(&at, &d));

        kl_buf_truncate(&log, below(log.size));
        for (at = log.data; kl_diagnostic_next(&at, &d);)
            CHECK(d.name.length >= 0 && d.name.text + d.name.length <= log.data + log.size);
        kl_buf_free(&log);
    }
}

static const char *join(kl_strings *words) {
    const char *text = "";
    for (size_t i = 0; i < words->count; i++)
        text = kl_arena_printf(&arena, "%s[%s]", text, words->items[i]);
    kl_strings_free(words);
    return text;
}

static void test_quoted_flags_are_read_back(void) {
    for (int round = 0; round < 2000; round++) {
        kl_strings words = {0}, flags = {0}, split = {0};
        for (size_t count = below(4); count; count--) {
            char word[8] = "";
            for (size_t i = below(sizeof word); i--;)
                word[i] = PICK(((char[]){'a', '-', ' ', '\'', '"', '\\', '`', '(', '='}));
            kl_buf quoted = {0};
            kl_text_add_quoted(&quoted, word);
            kl_strings_add(&words, word);
            kl_strings_adopt(&flags, kl_buf_take(&quoted));
        }
        CHECK_OK(kl_extension_split_flags(kl_strings_argv(&flags), &split));
        CHECK_TEXT(join(&split), join(&words));
        kl_strings_free(&flags);
    }
}

static void test_flags_are_split_as_by_a_shell(void) {
    kl_strings words = {0};
    CHECK_OK(kl_extension_split_flags((const char *[]){" -O3  -g", "-DA=\\\"a\\ b\\\"", "-I\"x",
                                                       "y\"", "-Wl,-rpath,'$$ORIGIN'", NULL},
                                      &words));
    CHECK_TEXT(join(&words), "[-O3][-g][-DA=\"a b\"][-Ix y][-Wl,-rpath,$ORIGIN]");
    CHECK_ERROR(kl_extension_split_flags((const char *[]){"-DA='", NULL}, &words),
                KL_ERROR_ARGUMENT, "not closed");
    CHECK_ERROR(kl_extension_split_flags((const char *[]){"`pkg-config x`", NULL}, &words),
                KL_ERROR_ARGUMENT, "runs none");
    kl_strings_free(&words);
}

static void test_architectures(void) {
    kl_strings options = {0};
    CHECK_OK(kl_extension_add_archs("8.9; Ada 10.0a", &options));
    CHECK_TEXT(join(&options),
               "[-gencode=arch=compute_89,code=sm_89][-gencode=arch=compute_89,code=compute_89]"
               "[-gencode=arch=compute_100a,code=sm_100a]");
    CHECK_ERROR(kl_extension_add_archs("sm_90", &options), KL_ERROR_ARGUMENT, "has 'sm_90'");
    CHECK_ERROR(kl_extension_add_archs("9.0+ptx", &options), KL_ERROR_ARGUMENT, "expected items");
}

static void test_only_some_symbols_may_stay_undefined(void) {
    kl_buf log = {0};
    kl_buf_puts(&log, "ld: a.o: in function `f':\na: warning: undefined reference to `PyList_New'\n"
                      "ld.lld: warning: undefined symbol: cublasLtCreate\n>>> referenced by a\n");
    kl_unresolved found = kl_glue_read_log(&log, true);
    CHECK(found.has_torchs && !found.has_others && !log.size);
    kl_buf_puts(&log,
                "ld: a.o: in function `f':\na: warning: undefined reference to `_Py_Dealloc'\n"
                "a: warning: undefined reference to `PyFoo(int)'\n");
    CHECK(kl_glue_read_log(&log, true).has_others);
    CHECK_TEXT(log.data,
               "ld: a.o: in function `f':\na: error: undefined reference to `PyFoo(int)'\n");
    kl_buf_free(&log);
}

int main(void) {
    test_a_written_log_is_read_back();
    test_quoted_flags_are_read_back();
    test_flags_are_split_as_by_a_shell();
    test_architectures();
    test_only_some_symbols_may_stay_undefined();
    kl_arena_free(&arena);
    return 0;
}
