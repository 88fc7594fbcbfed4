/* The packages that are installed for one interpreter, from their installers' own records: Python's
 * dist-info folders, conda-meta and dpkg's lists. A record that cannot be read is passed over. */
#ifndef KL_PACKAGE_PACKAGE_H
#define KL_PACKAGE_PACKAGE_H

#include "base/map.h"
#include "package/requirement.h"

typedef enum kl_installer { KL_BY_PIP, KL_BY_UV, KL_BY_CONDA, KL_BY_APT } kl_installer;

/* A package's record of one Python source file or library. */
typedef struct kl_owned_file {
    const char *path; /* absolute, in a folder with no link in its name */
    const char *hash; /* SHA-256 in URL-safe base64, or "" if neither it nor the size is recorded */
    uint64_t size;
    struct kl_package *package;
    struct kl_owned_file *next;  /* the package's next file */
    struct kl_owned_file *rival; /* the next claim to the same path */
} kl_owned_file;

typedef struct kl_package {
    const char *name, *key, *version;
    kl_installer installer;
    const char *root, *record; /* the folder that its paths start from, and its record there */
    bool is_python;            /* a Python distribution, and not a package of conda's or dpkg's */
    const char *tags;          /* of its wheel, with a space after each */
    const char *source;        /* the URL of the source tree that it was built from, or NULL */
    bool is_editable;
    bool is_carrier;
    kl_requirement *requirements;
    size_t requirement_count;
    kl_strings extras;                  /* those that other packages ask of it */
    kl_owned_file *files;               /* once kl_packages_read_files has run */
    const struct kl_package *hidden_by; /* has its name, and comes first on the path */
    const struct kl_package *carrier;   /* the conda package that installed this distribution */
} kl_package;

typedef struct kl_packages {
    kl_arena *arena;
    kl_package **items; /* Python's, in the order of the path, then conda's */
    size_t count;
    const char *conda_prefix; /* NULL unless it is a conda environment */
    kl_map python, conda, dpkg, by_path;
    bool has_files;
    kl_buf dpkg_lists;
} kl_packages;

/* sites are the folders of sys.path, and python is the interpreter's version. */
void kl_packages_open(kl_arena *arena, const kl_strings *sites, const char *prefix,
                      const char *python, kl_packages *out);
void kl_packages_close(kl_packages *set);
void kl_packages_read_files(kl_packages *set);

/* The Python distribution of this name, in any spelling, or NULL. */
kl_package *kl_packages_find(kl_packages *set, const char *name);
/* The first claim to a file, which need not exist, or NULL. */
const kl_owned_file *kl_packages_claims(kl_packages *set, const char *path);
/* The package that a file came from, or NULL. Of several, it is one whose record has the file's
 * present size. */
const kl_package *kl_packages_owner(kl_packages *set, const char *path);
/* Returns whether the file is there as it was installed. A thorough check reads it whole. */
bool kl_owned_file_is_intact(const kl_owned_file *claim, bool thorough);

bool kl_requirement_is_met(const kl_requirement *requirement);
/* The requirement by which from needs to, itself or through one package between, or NULL. */
const kl_requirement *kl_package_needs(const kl_package *from, const kl_package *to);
/* Returns whether its native code was compiled for one machine, and not for an index. */
bool kl_package_is_local_build(const kl_package *package);

/* For the readers of the three kinds of record. */

/* Returns the text of a file, or "". */
const char *kl_record_text(kl_buf *text, const char *dir, const char *name);
/* Adds a package to the set. Returns NULL for a name or version that no installer would write. */
kl_package *kl_packages_add(kl_packages *set, kl_package package);
/* Records a file by its path from root, unless it is neither Python source nor a library. */
void kl_packages_claim(kl_packages *set, const char *root, const char *path, kl_owned_file claim);
/* The place just after "key": in JSON text, or "". */
const char *kl_json_member(const char *text, const char *key);
/* Reads the string at *at, which may follow a comma or [. Returns NULL if there is none. */
const char *kl_json_next_string(kl_arena *arena, const char **at);

void kl_read_distribution(kl_packages *set, const char *site, const char *entry);
void kl_read_distribution_files(kl_packages *set, kl_package *package);
void kl_read_conda_package(kl_packages *set, const char *entry);
void kl_read_conda_files(kl_packages *set, kl_package *package);
/* admin is dpkg's folder. Unless it installed a Python distribution, which then stands for it, the
 * package is not one of the set's items. */
const kl_package *kl_find_dpkg_owner(kl_packages *set, const char *admin, const char *path);

#endif
