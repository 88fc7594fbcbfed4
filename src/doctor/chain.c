/* How an object came into the load: the files that lead to it, and the setting that found it. */
#include "doctor/exam.h"

/* Appends the path from the root of a kl_loader_tree to an object, if any, without the root. */
static void add_path(const kl_object **tree, const kl_object *to, kl_strings *out) {
    if (!tree || !tree[to->index] || tree[to->index] == to)
        return;
    add_path(tree, tree[to->index], out);
    kl_strings_add(out, to->place.path);
}

void kl_exam_chain(kl_exam *exam, kl_finding *finding, const kl_object *needer,
                   const kl_object *provider) {
    finding->needer = needer->place.path;
    finding->provider = provider ? provider->place.path : finding->provider;
    const kl_object *root = exam->target;
    const kl_object **tree = kl_loader_tree(&exam->load, root);
    if (tree && !tree[needer->index]) /* it belongs to a package that was imported first */
        for (root = needer; root->parent;)
            root = root->parent;
    kl_strings_add(&finding->chain, root->place.path);
    add_path(kl_loader_tree(&exam->load, root), needer, &finding->chain);
    if (provider)
        add_path(kl_loader_tree(&exam->load, needer), provider, &finding->chain);
}

const char *kl_exam_source(kl_exam *exam, const kl_search_place *place) {
    switch (place->source) {
    case KL_FROM_RPATH:
        return kl_arena_printf(exam->arena, "the RPATH of %s", kl_object_name(place->owner));
    case KL_FROM_RUNPATH:
        return kl_arena_printf(exam->arena, "the RUNPATH of %s", kl_object_name(place->owner));
    case KL_FROM_PACKAGE:
        return kl_arena_printf(exam->arena, "import %s", place->package);
    case KL_FROM_LIBRARY_PATH:
        return "LD_LIBRARY_PATH";
    case KL_FROM_CACHE:
        return "/etc/ld.so.cache";
    case KL_FROM_DEFAULT:
        return "the system's folders";
    default:
        return "its path";
    }
}
