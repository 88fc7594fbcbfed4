/* Fails the first allocation of a job, then the second, and so on until one runs untouched; and the
 * same for file writes. Each run must give an error or the right result, leak nothing, and leave
 * nothing wrong in the cache.
 *
 *     test_faults [calls|paths [JOB]]
 *
 * `calls` fails every call. Where each run starts a compiler that would take hours, so `paths`
 * fails only the first call along each chain of callers. With neither, it fails an even spread of
 * those. */
#include "check.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "cache/cache.h"

#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <unistd.h>

/* The system */

typedef enum kind { NOTHING, ALLOCATION, WRITE } kind;

static _Atomic kind failing;
static atomic_long calls, fatal_call, live;

/* The first run, in which nothing fails, records these. */
enum { MOST_PATHS = 1 << 14 };
static atomic_bool is_path_seen[1 << 20];
static long first_calls[MOST_PATHS];
static atomic_long path_count;

static void note_path(long number) {
    void *callers[10];
    uint64_t hash = 0;
    for (int i = backtrace(callers, KL_COUNT(callers)); i-- > 0;)
        hash = (hash + (uintptr_t)callers[i]) * 0x9e3779b97f4a7c15;
    if (!atomic_exchange(&is_path_seen[hash >> 44], true))
        first_calls[path_count++ % MOST_PATHS] = number;
}

static bool fails(kind call) {
    long number = call == failing ? ++calls : 0;
    if (number && !fatal_call)
        note_path(number);
    if (!number || number != fatal_call)
        return false;
    errno = call == WRITE ? ENOSPC : ENOMEM;
    return true;
}

static void *counted(void *memory, bool is_new) {
    live += is_new;
    return memory;
}

#define WRAP(result, name, ...)                                                                    \
    result __real_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
    return fails(ALLOCATION) ? NULL : counted(__real_malloc(size), true);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return fails(ALLOCATION) ? NULL : counted(__real_calloc(count, size), true);
}

WRAP(void *, realloc, void *memory, size_t size) {
    return fails(ALLOCATION) ? NULL : counted(__real_realloc(memory, size), !memory);
}

WRAP(void, free, void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}

WRAP(ssize_t, write, int fd, const void *data, size_t size) {
    return fails(WRITE) ? -1 : __real_write(fd, data, size);
}

WRAP(int, rename, const char *from, const char *to) {
    return fails(WRITE) ? -1 : __real_rename(from, to);
}

/* The jobs. Each sums up its result in a text. */

static const char source[] =
    "#include \"t.h\"\n"
    "__constant__ float offset = 1;\n"
    "struct Pair { int a; float b; };\n"
    "namespace ns { template <class U, int N = 2>\n"
    "__global__ void k(U *x, T by, Pair p) { *x = *x * N + by + offset; } }\n";
static char result[1 << 16];
static kl_buf saved;

static void add(const char *text) {
    size_t length = strlen(result);
    snprintf(result + length, sizeof result - length, "%s|", text ? text : "NULL");
}

static kl_error *describe(kl_module *module, const char *name, kl_kernel **kernel) {
    kl_error *err = kl_module_kernel(module, name, kernel);
    if (err)
        return err;
    add(kl_kernel_name(*kernel));
    add(kl_kernel_symbol(*kernel));
    for (size_t i = 0; i < kl_kernel_param_count(*kernel); i++)
        add(kl_kernel_param_type(*kernel, i));
    return NULL;
}

static kl_error *open_for_gpu(const char *path, const char *compiler) {
    kl_compile_opts opts = {sizeof opts, "sm_90", .compiler = compiler,
                            .names = (const char *[]){"ns::k<float>", NULL}};
    kl_module *module = NULL;
    kl_kernel *kernel;
    kl_error *err = kl_module_load(path, &opts, &module);
    if (!err)
        err = describe(module, "k<float, 2>", &kernel);
    kl_module_close(module);
    return err;
}

static kl_error *with_nvrtc(void) {
    return open_for_gpu("a.cu", "nvrtc");
}

static kl_error *with_nvcc(void) {
    return open_for_gpu("a.cu", "nvcc");
}

static kl_error *load_fatbin(void) {
    return open_for_gpu("a.fatbin", NULL);
}

static kl_error *launch(kl_module *module) {
    float x = 3;
    kl_tensor tensor = {&x, {KL_MEMORY_HOST, 0}, .dtype = {KL_DTYPE_FLOAT, 32, 1}};
    kl_arg args[] = {kl_arg_tensor(&tensor), kl_arg_int(10), kl_arg_bytes("12345678", 8)};
    kl_launch_opts opts = {sizeof opts, .grid = {1}, .block = {1}};
    kl_kernel *kernel;
    kl_error *err = describe(module, "k", &kernel);
    if (!err && !(err = kl_kernel_launch(kernel, &opts, args, 3)))
        add(x == 17 ? "right" : "wrong");
    CHECK(!err || x == 3);
    return err;
}

static void keep(void *context, const void *data, size_t size) {
    (void)context;
    if (!saved.size)
        kl_buf_add(&saved, data, size);
}

static kl_error *on_cpu(void) {
    kl_compile_opts opts = {sizeof opts, .device = "cpu"};
    kl_module *module = NULL;
    kl_error *err = kl_module_load("a.cu", &opts, &module);
    if (!err && !(err = launch(module)))
        err = kl_module_save(module, keep, NULL);
    kl_module_close(module);
    return err;
}

static kl_error *restore(void) {
    kl_module *module = NULL;
    kl_error *err = saved.size ? NULL : on_cpu();
    *result = '\0';
    if (!err && !(err = kl_module_restore(saved.data, saved.size, &module)))
        err = launch(module);
    kl_module_close(module);
    return err;
}

static kl_error *build_from(const char *path, const char *device) {
    kl_library *library = NULL;
    kl_host_function *function;
    int answer = 0;
    kl_error *err =
        kl_library_build((const char *[]){path, NULL},
                         &(kl_build_opts){sizeof(kl_build_opts), .device = device}, &library);
    if (!err && !(err = kl_library_function(library, "twice", NULL, &function)) &&
        !(err = kl_host_function_call(function, NULL, (kl_arg[]){kl_arg_int(21)}, 1, sizeof answer,
                                      &answer)))
        add(answer == 42 ? kl_host_function_param_type(function, 0) : "wrong");
    /* A library that the cache could not store keeps a file in memory, so its path stays valid. */
    if (library && kl_starts_with(kl_library_path(library), "/proc/"))
        close((int)strtol(kl_path_base(kl_library_path(library)), NULL, 10));
    kl_library_close(library);
    return err;
}

static kl_error *build(void) {
    return build_from("dep.cpp", NULL);
}

static kl_error *build_for_cpu(void) {
    return build_from("twice.cu", "cpu");
}

static kl_error *take_report(kl_error *err, kl_report **report) {
    if (!err)
        add(kl_report_json(*report));
    kl_report_free(*report);
    return err;
}

static kl_error *inspect(void) {
    kl_report *report = NULL;
    return take_report(kl_inspect("a.fatbin", NULL, &report), &report);
}

static kl_error *doctor(void) {
    kl_report *report = NULL;
    kl_doctor_opts opts = {sizeof opts, .paths = (const char *[]){"libuser.so", NULL}};
    return take_report(kl_doctor_run(&opts, &report), &report);
}

typedef struct job {
    const char *name;
    kl_error *(*run)(void);
    bool is_cold; /* the cache is emptied before each run */
    long most_runs;
} job;

/* The harness */

static void empty_cache(void) {
    kl_cache_info info;
    CHECK_OK(kl_cache_clear(&info));
    kl_free(info.path);
    kl_error_free(info.problem);
}

static size_t count_names(const char *folder) {
    kl_strings names = {0};
    CHECK_OK(kl_dir_list(folder, &names));
    size_t count = names.count;
    kl_strings_free(&names);
    return count;
}

static int wrong_runs;

static void report(const job *j, kind what, long number, const char *problem) {
    wrong_runs++;
    printf("%s, failing %s %ld: %.600s\n", j->name, what == WRITE ? "write" : "allocation", number,
           problem);
}

/* Returns how many calls of that kind it made. */
static long run_once(const job *j, kind what, long number, const char *expected, bool is_repeat) {
    if (j->is_cold)
        empty_cache();
    long live_before = live;
    size_t files_before = count_names("/proc/self/fd");
    *result = '\0';
    calls = 0;
    fatal_call = number;
    failing = what;
    kl_error *err = j->run();
    failing = NOTHING;
    const char *message = kl_error_message(err);
    if (err && !strstr(message, what == WRITE ? "No space left" : "memory"))
        report(j, what, number, message);
    if (!err && !kl_equal(result, expected))
        report(j, what, number, result);
    kl_error_free(err);
    /* A failure may lead to a second compiler, which stays open. A real leak comes each time. */
    if (live > live_before && !is_repeat)
        return run_once(j, what, number, expected, true);
    if (live > live_before)
        report(j, what, number, "it leaks memory");
    if (count_names("/proc/self/fd") > files_before || count_names("tmp"))
        report(j, what, number, "it leaves a file");
    *result = '\0';
    if (j->is_cold && count_names("cache") && ((err = j->run()) || !kl_equal(result, expected))) {
        report(j, what, number, "the next run is wrong");
        kl_error_free(err);
    }
    return calls;
}

static void run_all(const job *j, const char *mode) {
    static char expected[sizeof result];
    *result = '\0';
    CHECK_OK(j->run());
    memcpy(expected, result, sizeof result);
    for (kind what = ALLOCATION; what <= WRITE; what++) {
        memset(is_path_seen, 0, sizeof is_path_seen);
        path_count = 0;
        long total = run_once(j, what, 0, expected, false), runs = 0;
        bool by_calls = kl_equal(mode, "calls");
        long count = by_calls ? total : path_count, step = *mode ? 1 : count / j->most_runs + 1;
        CHECK(path_count < MOST_PATHS && (total || what == WRITE));
        for (long i = step / 2; i < count; i += step, runs++)
            run_once(j, what, by_calls ? i + 1 : first_calls[i], expected, false);
        printf("%s: failed %ld of %ld %s\n", j->name, runs, total,
               what == WRITE ? "writes" : "allocations");
        fflush(stdout);
    }
}

static bool run_tool(const char *words) {
    kl_strings argv = {0};
    kl_process_result done;
    kl_strings_split(&argv, words, ' ');
    kl_error *err = kl_process_run(kl_strings_argv(&argv), NULL, &done);
    bool ok = !err && done.status == 0;
    kl_error_free(err);
    kl_process_result_free(&done);
    kl_strings_free(&argv);
    return ok;
}

static void write_text(const char *path, const char *text) {
    CHECK_OK(kl_file_write(path, text, strlen(text)));
}

static void make_inputs(void) {
    write_text("a.cu", source);
    write_text("t.h", "typedef short T;\n");
    write_text("dep.cpp", "namespace lib { int twice(long x) { return 2 * x; } }");
    write_text("twice.cu", "__managed__ int r; static __global__ void k(int x) { r = 2 * x; }\n"
                           "int twice(int x) { k<<<1, 1>>>(x); return r; }");
    write_text("user.cpp", "namespace lib { int twice(int); } int use() { return lib::twice(1); }");
    CHECK(run_tool("g++ -shared -fPIC dep.cpp -o libdep.so"));
    CHECK(run_tool(
        "g++ -shared -fPIC user.cpp -o libuser.so -L. -Wl,--no-as-needed,-rpath,$ORIGIN -ldep"));
    if (!run_tool(KL_COMMAND " compile a.cu --arch sm_90 --name ns::k<float> -o a.fatbin"))
        skip_test("needs NVRTC");
}

int main(int argc, char **argv) {
    static const job jobs[] = {
        {"nvrtc", with_nvrtc, true, 40},      {"nvrtc-cached", with_nvrtc, false, 2000},
        {"nvcc", with_nvcc, true, 1},         {"cpu", on_cpu, true, 2},
        {"cpu-cached", on_cpu, false, 2000},  {"restore", restore, false, 2000},
        {"fatbin", load_fatbin, false, 2000}, {"inspect", inspect, false, 2000},
        {"doctor", doctor, false, 200},       {"build", build, true, 1},
        {"build-cached", build, false, 200},  {"build-cpu", build_for_cpu, true, 1},
    };
    char *folder, path[256];
    CHECK_OK(kl_dir_make_plain_temporary(&folder));
    CHECK(chdir(folder) == 0);
    const char *const places[][2] = {{"TMPDIR", "tmp"}, {"KERNLINK_CACHE_DIR", "cache"}};
    for (size_t i = 0; i < KL_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, places[i][1]);
        CHECK_OK(kl_dir_make(path));
        setenv(places[i][0], path, 1);
    }
    make_inputs();
    for (size_t i = 0; i < KL_COUNT(jobs); i++)
        if (argc > 2 ? kl_equal(argv[2], jobs[i].name)
                     : argc > 1 || (jobs[i].run != with_nvcc && jobs[i].run != build_for_cpu))
            run_all(&jobs[i], argc > 1 ? argv[1] : "");
    kl_dir_remove(folder);
    kl_free(folder);
    kl_buf_free(&saved);
    return wrong_runs != 0;
}
