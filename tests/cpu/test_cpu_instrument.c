/* Each form of access gets its hook, with typed pointers and with `ptr`. Whatever the text, the
 * lines that were there stay. */
#include "base/text.h"
#include "check.h"
#include "cpu/compile/instrument.h"

static const char head[] = "@s = internal thread_local global [4 x float] zeroinitializer\n"
                           "@_ZL9threadIdx = internal thread_local global %struct.uint3 undef\n"
                           "define void @k(float* %x) !dbg !1 {\n"
                           "  %kept.i = alloca [2 x i32], align 4\n";

static const struct {
    kl_hooks hooks;
    const char *lines, *expected; /* NULL if no hook may be added */
} examples[] = {
    {KL_HOOKS_GUARD,
     "  %p = getelementptr inbounds float, float* %x, i64 %i\n"
     "  %v = load float, float* %p, align 4, !dbg !7\n",
     "ptrtoint float* %x to i64\n"
     "  call void @__kl_guard(i64 %kl-1, i64 4, i32 0, i64 %kl-2, i64 %kl-device, i32 0), !dbg "
     "!7\n"},
    {KL_HOOKS_GUARD,
     "  %p = getelementptr inbounds nuw i8, ptr %x, i64 %i\n  store i24 5, ptr %p, align 1\n",
     "ptrtoint ptr %x to i64\n  call void @__kl_guard(i64 %kl-1, i64 3, i32 1, i64 %kl-2, i64 "
     "%kl-device, i32 1)"},
    {KL_HOOKS_GUARD,
     "  store <2 x float> <float 1.0, float 2.0>, <2 x float>* bitcast (float* getelementptr "
     "inbounds ([4 x float], [4 x float]* @s, i64 0, i64 3) to <2 x float>*), align 4\n",
     "ptrtoint [4 x float]* @s to i64\n  call void @__kl_variable(i64 %kl-1, i64 8, i32 1"},
    {KL_HOOKS_GUARD,
     "  %t = tail call align 16 ptr @llvm.threadlocal.address.p0(ptr align 16 @s)\n"
     "  %v = atomicrmw add ptr %t, i32 1 monotonic, align 4\n",
     "ptrtoint ptr @s to i64\n  call void @__kl_variable(i64 %kl-1, i64 4,"},
    {KL_HOOKS_GUARD, "  %f = load void (i8*, i32)*, void (i8*, i32)** %\"é x\", align 8\n",
     "ptrtoint void (i8*, i32)** %\"é x\" to i64\n  call void @__kl_guard(i64 %kl-1, i64 8, i32 "
     "64,"},
    {KL_HOOKS_GUARD,
     "  %r = invoke %struct.r @f(i32 1, ptr noundef byval(%struct.big) align 8 %x) to label %a\n",
     "i64 ptrtoint (%struct.big* getelementptr (%struct.big, %struct.big* null, i32 1) to i64)"},
    {KL_HOOKS_GUARD,
     "  call void @llvm.memset.p0.i64(ptr writeonly captures(none) %x, i8 0, i64 %n, i1 false)\n",
     "@__kl_ask(i64 %kl-1, i64 %n, i32 1,"},
    {KL_HOOKS_GUARD,
     "  %p = getelementptr [2 x i32], ptr %kept.i, i64 0, i64 %i\n  store i32 0, ptr %p\n",
     "c\"kept\\00\""},
    {KL_HOOKS_CHECK, "  %v = load i32, ptr @_ZL9threadIdx, align 4\n", NULL},
    {KL_HOOKS_VOLATILE, "  store volatile i32 1, ptr %x, align 4\n", "@__kl_volatile()\n  store"},
    {KL_HOOKS_VOLATILE, "  store i32 1, ptr %x, align 4\n", NULL},
    {KL_HOOKS_CHECK, "  %m = shl i32 %a, 20\n", "i32 %a, i32 1048576)\n  %m"},
    {KL_HOOKS_CHECK, "", "alloca [2 x i32], i32 2, align 4"},
};

static bool is_subsequence(const char *part, const char *whole) {
    for (; *whole; whole++)
        part += *part == *whole;
    return !*part;
}

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

int main(void) {
    for (size_t round = 0; round < 20000; round++) {
        size_t which = round % KL_COUNT(examples);
        kl_buf given = {0}, edited = {0};
        kl_buf_printf(&given, "%s%s}\n", head, examples[which].lines);
        for (uint64_t left = round == which ? 0 : 1 + next_random() % 4; left; left--)
            given.data[next_random() % given.size] = given.data[next_random() % given.size];
        if (round != which && round % 2)
            kl_buf_truncate(&given, 1 + next_random() % given.size);
        char *exact = kl_strdup(given.data); /* so that a sanitizer sees a read past its end */
        kl_instrument_ir(exact, examples[which].hooks, &edited);
        CHECK(is_subsequence(exact, edited.data));
        const char *expected = examples[which].expected;
        if (round == which &&
            (expected ? !strstr(edited.data, expected) : strstr(edited.data, "@__kl_") != NULL))
            check_failed(__FILE__, __LINE__, expected ? expected : "no hook", edited.data);
        kl_free(exact);
        kl_buf_free(&given);
        kl_buf_free(&edited);
    }
    return 0;
}
