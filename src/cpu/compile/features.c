/* A feature is to blame if the compiler says that one of its names is not declared, the source
 * includes its header, and none of our headers for it has that name. */
#include "cpu/compile/features.h"

#include "base/text.h"
#include "compile/advice.h"
#include "cpu/compile/headers.h"

#include <stdlib.h>

#define LACKING(name, header, words, has)                                                          \
    { name, KL_FEATURE_LACKING, header, words, has }
#define HOST_LIBRARY(name, header, words)                                                          \
    { name, KL_FEATURE_HOST_LIBRARY, header, words, NULL }

/* The first row that has the name or its namespace applies. */
static const kl_feature features[] = {
    {"texture references", KL_FEATURE_REMOVED, NULL,
     "texture surface textureReference cudaBindTexture* cudaUnbindTexture cudaBindSurface*", NULL},
    {"thread block clusters", KL_FEATURE_SYNTAX, NULL, "__cluster* this_cluster cluster_group",
     NULL},
    {"inline PTX", KL_FEATURE_SYNTAX, NULL, "asm __asm__", NULL},
    {"CUTLASS", KL_FEATURE_SYNTAX, "/cut", "cutlass cute", NULL},
    HOST_LIBRARY("cuBLAS", "/cublas", "cublas* CUBLAS_*"),
    HOST_LIBRARY("cuFFT", "/cufft", "cufft* CUFFT_*"),
    HOST_LIBRARY("cuSPARSE", "/cus", "cusparse* CUSPARSE_*"),
    HOST_LIBRARY("cuSOLVER", "/cusolver", "cusolver* CUSOLVER_*"),
    HOST_LIBRARY("cuDNN", "/cudnn", "cudnn* CUDNN_*"),
    HOST_LIBRARY("NCCL", "/nccl", "nccl*"),
    HOST_LIBRARY("NVML", "/nvml", "nvml* NVML_*"),
    HOST_LIBRARY("NVRTC", "/nvrtc", "nvrtc* NVRTC_*"),
    HOST_LIBRARY("cuRAND's host API", "/curand",
                 "curandCreate* curandDestroy* curandGe* curandSet* curandMake* curandRngType* "
                 "CURAND_RNG_* CURAND_ORDERING_*"),
    LACKING("this part of cuRAND", "/curand", "curand* CURAND_*",
            "the device API with the XORWOW, Philox and MRG32k3a generators"),
    LACKING("this part of CUB", "/cub/", "cub Block* Warp* Device* BLOCK_* WARP_*",
            "WarpReduce, WarpScan, BlockReduce, BlockScan, BlockLoad and BlockStore"),
    LACKING("this part of Thrust", "/thrust/", "thrust device_vector host_vector device_ptr",
            "thrust::complex"),
    LACKING("this part of wmma", "/mma.h", "nvcuda experimental", NULL),
    LACKING("this part of NVTX", "/nvToolsExt", "nvtx* NVTX*", "ranges, marks and names"),
    LACKING("this part of libcu++", "/cuda/", "cuda",
            "the atomics, span, mdspan, and what the host's C++ library has"),
    LACKING("this narrow floating type", "/cuda_fp", "__nv_fp8* __nv_fp6* __nv_fp4* __nv_cvt_*",
            "the 8-bit types e4m3 and e5m2"),
    LACKING("surfaces", NULL,
            "surf1D* surf2D* surf3D* surfCubemap* cudaSurfaceObject_t cudaCreateSurface* "
            "cudaDestroySurface*",
            NULL),
    LACKING("this part of textures", NULL,
            "tex1D* tex2D* tex3D* texCubemap* cudaTexture* cudaMipmapped* cudaMallocMipmapped*",
            NULL),
    LACKING("nvstd::function", "/nvfunctional", "nvstd", NULL),
    LACKING("asynchronous pipelines", "/cuda_", "__pipeline_* __mbarrier*", NULL),
    LACKING("tensor maps (TMA)", NULL, "CUtensorMap* cuTensorMap*", NULL),
    LACKING("address spaces", NULL, "__cvta_* __isShared __isGlobal __isLocal __isConstant", NULL),
    LACKING("OpenGL and other graphics interop", NULL, "cudaGraphics* cudaGL* cudaEGL*", NULL),
    LACKING("this part of CUDA graphs", NULL,
            "cudaGraph* cudaStreamBeginCapture* cudaStreamEndCapture cudaStreamCapture* "
            "cudaStreamIsCapturing cudaKernelNode* cudaHostNode* cudaMemsetParams",
            NULL),
    LACKING(
        "the CUDA driver API", "/cuda.h",
        "cuInit cuCtx* cuDevice* cuDriver* cuEvent* cuFunc* cuGet* cuGraph* cuLaunch* cuLibrary* "
        "cuLink* cuMem* cuModule* cuOccupancy* cuPointer* cuStream* CUcontext CUdevice* CUevent "
        "CUfunction CUjit* CUlink* CUmem* CUmodule CUstream CU_*",
        NULL),
    LACKING(
        "this part of the CUDA runtime", NULL,
        "cudaAccess* cudaArray* cudaChannel* cudaChoose* cudaCreate* cudaCtx* cudaDataType* "
        "cudaDestroy* cudaDev* cudaDriver* cudaError* cudaEvent* cudaExternal* cudaFree* "
        "cudaFunc* cudaGet* cudaHost* cudaImport* cudaInit* cudaIpc* cudaKernel* cudaLaunch* "
        "cudaLibrary* cudaLimit* cudaMalloc* cudaMem* cudaOccupancy* cudaPointer* cudaResource* "
        "cudaRuntime* cudaSet* cudaSignal* cudaStream* cudaThread* cudaUser* cudaWait*",
        NULL),
};

static bool is_word_of(const kl_feature *f, const char *word, size_t word_length) {
    for (const char *c = f->words; *(c += strspn(c, " ")); c += strcspn(c, " ")) {
        size_t length = strcspn(c, " *");
        if ((c[length] == '*' ? word_length >= length : word_length == length) &&
            memcmp(c, word, length) == 0)
            return true;
    }
    return false;
}

/* Reading the error */

/* The text in the first quotes after the opening, which ends with a quote. NULL if there is none.
 */
static const char *quoted_after(const char *message, const char *opening, kl_arena *arena) {
    const char *text = strstr(message, opening);
    if (!text)
        return NULL;
    text += strlen(opening);
    return kl_arena_printf(arena, "%.*s", (int)strcspn(text, "'"), text);
}

/* Returns the name that a message calls undeclared, with its namespace, or NULL.
 *
 *   GCC:    'sort' is not a member of 'thrust'
 *   Clang:  no member named 'sort' in namespace 'thrust' */
static const char *undeclared_name(const char *message, kl_arena *arena) {
    static const char *const signs[] = {
        "' was not declared",      "' has not been declared",   " does not name a",
        "' is not a member of",    "' is not a namespace-name", "' that depend on a template",
        "undeclared identifier '", "unknown type name '",       "no template named '",
        "' in namespace '",        "declaration of function '"};
    static const char *const scopes[] = {"in namespace '", "a member of '", "declared in '"};
    const char *name = NULL, *scope = NULL;
    for (size_t i = 0; !name && i < KL_COUNT(signs); i++)
        name = strstr(message, signs[i]) ? quoted_after(message, "'", arena) : NULL;
    for (size_t i = 0; !scope && i < KL_COUNT(scopes); i++)
        scope = quoted_after(message, scopes[i], arena);
    if (!name || strstr(message, "' in 'struct ") || strstr(message, "' in 'class ") ||
        (scope && strchr(scope, '<')))
        return NULL;
    return scope ? kl_arena_printf(arena, "%s::%s", scope, name) : name + strspn(name, ":");
}

/* Reads  file:line: error: message,  which may have a column too. Returns the message or NULL. */
static const char *read_error(const char *error, kl_arena *arena, kl_listed_token *at) {
    char *file = kl_arena_copy(arena, error, strcspn(error, "\n"));
    char *message = file ? strstr(file, ": error: ") : NULL;
    if (!message)
        return NULL;
    *message = '\0';
    *at = (kl_listed_token){.file = file};
    for (char *colon; (colon = strrchr(file, ':')) && kl_is_digit(colon[1]); *colon = '\0')
        at->line = (unsigned)strtoul(colon + 1, NULL, 10);
    return at->line ? message + strlen(": error: ") : NULL;
}

/* Looking at the source */

static const char *last_word(const char *name) {
    return strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
}

/* Whether a header of ours for the feature has the name, so that only an #include is missing. */
static bool is_provided(const kl_feature *f, const char *name) {
    for (const kl_embedded_file *header = kl_host_headers; header->name; header++) {
        if (f->header && !strstr(header->name, f->header + 1))
            continue;
        kl_lexer lexer = kl_lexer_over(header->text, strlen(header->text));
        for (kl_token token; (token = kl_lexer_next(&lexer)).kind != KL_TOKEN_END;)
            if (kl_token_is(token, last_word(name)))
                return true;
    }
    return false;
}

static bool is_users_file(const kl_tokens *t, const char *file) {
    for (size_t i = 1; i < t->count; i++)
        if (t->items[i].is_users && kl_equal(t->items[i].file, file))
            return true;
    return false;
}

/* Sets use->include. Returns false if the feature has a header, and nothing includes it. */
static bool find_include(const kl_tokens *t, kl_feature_use *use) {
    const char *header = use->feature->header;
    bool is_included = !header;
    for (size_t i = 0; header && !use->include && i < t->include_count; i++) {
        if (!strstr(t->includes[i].path, header))
            continue;
        is_included = true;
        if (is_users_file(t, t->includes[i].includer))
            use->include = &t->includes[i];
    }
    return is_included;
}

/* Returns the device function whose head or body holds a token. Its first is 0 if none does. */
static kl_span device_function_around(const kl_tokens *t, size_t index) {
    for (size_t first = index; first > 0; first--) {
        if (kl_tokens_is_any(t, first, " __global__ __device__ ")) {
            size_t end = kl_tokens_find(t, (kl_span){first, t->count}, " { ; ");
            if (end && t->items[end].partner >= index)
                return (kl_span){first, t->items[end].partner};
        }
    }
    return (kl_span){0, 0};
}

static bool has_host_keyword(const kl_tokens *t, size_t keyword) {
    return kl_tokens_is(t, keyword - 1, "__host__") || kl_tokens_is(t, keyword + 1, "__host__");
}

/* The first error is often about a handle's type, so the library's call is looked for. */
static void find_context(const kl_tokens *t, size_t index, kl_arena *arena, kl_feature_use *use) {
    kl_span function = device_function_around(t, index);
    use->is_in_host_code = !function.first;
    if (!function.first || use->feature->kind != KL_FEATURE_HOST_LIBRARY ||
        has_host_keyword(t, function.first))
        return;
    for (size_t i = index; !use->is_called_by_device && i < function.last; i++) {
        kl_token word = t->items[i].token;
        if (!is_word_of(use->feature, word.text, word.length) || !kl_tokens_is(t, i + 1, "(") ||
            word.text[word.length - 2] == '_') /* a cast to a type whose name ends in _t */
            continue;
        use->is_called_by_device = true;
        use->at = t->items[i];
        use->name = kl_arena_copy(arena, word.text, word.length);
    }
}

/* Whether a declaration starts with  texture<  or  surface<,  and the source has no such type. */
static bool declares_reference(const kl_tokens *t, size_t index) {
    for (size_t i = 1; i < t->count; i++)
        if (kl_tokens_is_any(t, i, " struct class using ") &&
            kl_tokens_are_equal(t, i + 1, index, 1))
            return false;
    return kl_tokens_is(t, index + 1, "<") &&
           kl_tokens_is_any(t, index - 1, " ; { } ( , static extern const typedef __device__ ");
}

/* Whether a token on the error's line is a use of the feature, whose name may be NULL. */
static bool is_use(const kl_tokens *t, size_t index, const kl_feature *f, const char *name) {
    kl_token word = t->items[index].token;
    const char *replacement = t->items[index].replacement;
    if (kl_tokens_is_any(t, index, " texture surface "))
        return f->kind == KL_FEATURE_REMOVED && declares_reference(t, index);
    if (name)
        return kl_token_is(word, last_word(name));
    return is_word_of(f, word.text, word.length) &&
           (!replacement || (*replacement && !kl_tokens_is_any(t, index, " asm __asm__ ")));
}

static bool find_in_source(const kl_tokens *t, kl_arena *arena, kl_feature_use *use) {
    for (size_t i = 1; i < t->count; i++) {
        const kl_listed_token *item = &t->items[i];
        if (item->is_users && item->line == use->at.line && kl_equal(item->file, use->at.file) &&
            is_use(t, i, use->feature, use->name)) {
            find_context(t, i, arena, use);
            use->is_in_host_code &= use->feature->kind != KL_FEATURE_SYNTAX;
            return find_include(t, use);
        }
    }
    return false;
}

/* A name belongs to its outermost namespace, unless that is the one of cooperative groups. */
static bool is_name_of(const kl_feature *f, const char *name) {
    name = kl_starts_with(name, "cooperative_groups::") ? last_word(name) : name;
    return is_word_of(f, name, strcspn(name, ":"));
}

bool kl_feature_find(const kl_tokens *t, const char *error, kl_arena *arena, kl_feature_use *out) {
    kl_listed_token at;
    const char *message = read_error(error, arena, &at);
    const char *name = message ? undeclared_name(message, arena) : NULL;
    for (const kl_feature *f = features; message && f < features + KL_COUNT(features); f++) {
        bool is_named = name && is_name_of(f, name) && !is_provided(f, name);
        bool needs_no_name = f->kind == KL_FEATURE_SYNTAX || f->kind == KL_FEATURE_REMOVED;
        *out = (kl_feature_use){f, at, is_named ? name : NULL, .is_in_host_code = true};
        if (t ? (is_named || needs_no_name) && find_in_source(t, arena, out) : is_named)
            return true;
    }
    return false;
}

void kl_feature_add_reason(const kl_feature_use *use, kl_buf *out) {
    const kl_feature *f = use->feature;
    if (f->kind == KL_FEATURE_REMOVED) {
        kl_buf_printf(out, "%s:%u uses a texture or surface reference\n  fix: %s", use->at.file,
                      use->at.line, kl_texture_reference_fix);
        return;
    }
    if (use->is_called_by_device) {
        kl_buf_printf(out,
                      "device code calls %s at %s:%u, and that is a host function of %s, which a "
                      "GPU refuses too\n  fix: %s",
                      use->name, use->at.file, use->at.line, f->name, kl_host_library_fix);
        return;
    }
    kl_buf_printf(out, "it cannot run %s, used at %s:%u", f->name, use->at.file, use->at.line);
    if (use->include)
        kl_buf_printf(out, " (included at %s:%u)", use->include->includer, use->include->line);
    if (use->name)
        kl_buf_printf(out, ": it has no %s", use->name);
    if (f->has)
        kl_buf_printf(out, "\n  it has: %s", f->has);
    kl_buf_puts(out, use->is_in_host_code
                         ? "\n  fix: run this program on a GPU, or give its host code another way "
                           "under #ifdef __KERNLINK_CPU__"
                         : "\n  fix: run this kernel on a GPU, or give it plain C++ under "
                           "#ifdef __KERNLINK_CPU__");
}
